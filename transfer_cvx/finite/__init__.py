"""Transfer over a finite class of candidates."""
