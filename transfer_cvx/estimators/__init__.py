"""The scikit-learn faces of the methods, and their certificates."""
