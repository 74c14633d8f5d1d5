"""Transfer over a family of feature subsets: a finite class of linear classes."""
