"""Confidence sets, and the calibration of their size."""
