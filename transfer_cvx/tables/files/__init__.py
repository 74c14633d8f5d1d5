"""Files and frames as tables: opening them, reading their cells in batches, and writing them."""
