"""Model and moments files: their format, its older versions, and reading and writing them."""
