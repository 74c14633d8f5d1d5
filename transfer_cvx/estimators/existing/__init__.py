"""Existing models as sources: reading them, asking them for predictions, and cross-fitting."""
