"""Real data bundled for examples and benchmarks."""

from transfer_cvx.datasets.nycflights import Extract, load_flights, load_weather

__all__ = ["Extract", "load_flights", "load_weather"]
