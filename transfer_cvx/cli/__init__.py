"""The `transfer-cvx` commands: each one parses its options and calls the library."""
