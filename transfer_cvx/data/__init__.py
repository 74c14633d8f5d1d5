"""Rows in any container, their domains, their encoding, and the one pass that sums them."""
