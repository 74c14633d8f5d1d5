"""From tables to a study and its fit, and from a saved model to predictions for a table."""
