"""Real data bundled for examples and benchmarks."""

from transfer_cvx.datasets.flights import Flights, load_flights

__all__ = ["Flights", "load_flights"]
