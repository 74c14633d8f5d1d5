"""Exceptions, apart from the numerical code so that the commands can name them at no cost."""


class SolverError(RuntimeError):
    """A solver gave no answer, or one that failed the check."""


CONTRADICTION = (
    "The bounds and constraints contradict each other: no coefficients satisfy them all. Remove "
    "or loosen one."
)
