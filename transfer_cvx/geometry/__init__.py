"""Ellipsoids, constraints and solvers, and Algorithms 1 and 2 over any kind of set."""
