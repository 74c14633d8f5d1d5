"""The scenarios that `transfer-cvx bench` runs."""

from transfer_cvx.bench import finite_problems as finite
from transfer_cvx.bench.draw import Scenario, Sweep
from transfer_cvx.bench.holdout import Holdout
from transfer_cvx.bench.simulation import Simulation
from transfer_cvx.data.sample import Rows
from transfer_cvx.datasets import Extract, load_flights, load_weather

IDENTICAL = Simulation("identical")
COVARIATE_SHIFT = Simulation("covariate shift", covariance_ratio=30)
INTERCEPT_SHIFT = Simulation("intercept shift", shift=1, shift_kind="intercept")
DENSE_SHIFT = Simulation("dense shift", shift=0.3)
SPARSE_SHIFT = Simulation("sparse shift", shift=1, shift_kind="sparse")
HARMFUL = Simulation("harmful source", shift=25)
LOGISTIC = Simulation("logistic", n_target=100, shift=0.5, family="binomial")
POISSON = Simulation("poisson", n_target=100, shift=0.1, family="poisson")
MAIN_SWEEPS = (
    Sweep(DENSE_SHIFT, "shift", (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30)),
    Sweep(DENSE_SHIFT, "n_target", (15, 30, 60, 120, 250, 500, 1000)),
)


def flights(target: str = "JFK", n_target: int = 60) -> Holdout:
    """Arrival delays out of one New York airport, with the other two as sources."""
    return _airport(f"flights from {target}", load_flights(), target, n_target)


def weather(target: str = "JFK", n_target: int = 40) -> Holdout:
    """Humidity at one New York airport, with the other two as sources."""
    return _airport(f"weather at {target}", load_weather(), target, n_target)


def _airport(title: str, data: Extract, target: str, n_target: int) -> Holdout:
    airports = {
        name: Rows(data.X[data.airport == name], data.y[data.airport == name])
        for name in sorted(set(data.airport.tolist()))
    }
    rows = airports.pop(target)
    return Holdout(title, airports, rows, n_target, excess=True)


def quick_suite() -> list[Scenario | Sweep]:
    """A few shifts, real data, a yes/no outcome and counts."""
    shifts = [IDENTICAL, COVARIATE_SHIFT, INTERCEPT_SHIFT, DENSE_SHIFT, SPARSE_SHIFT, HARMFUL]
    airports = ("EWR", "JFK", "LGA")
    return [*shifts, *map(flights, airports), *map(weather, airports), LOGISTIC, POISSON]


def full_suite() -> list[Scenario | Sweep]:
    """Every scenario, and sweeps over shift, target size, source size and dimension."""
    return [
        *quick_suite(),
        Simulation("blind source", blind=5),
        Simulation("heavy tails", shift=0.1, noise="heavy"),
        Simulation("heteroscedastic", shift=0.1, noise="heteroscedastic"),
        Simulation("misspecified", shift=0.1, noise="misspecified"),
        Simulation("several sources", shift=0.03, other_shifts=(0.3, 3, 25)),
        finite.SpuriousRegression(),
        finite.SpuriousClassification(),
        *MAIN_SWEEPS,
        Sweep(HARMFUL, "n_target", (60, 120, 250, 500, 1000)),
        Sweep(COVARIATE_SHIFT, "n_source", (300, 1000, 3000, 10_000, 30_000)),
        Sweep(DENSE_SHIFT, "n_features", (2, 5, 10, 20, 40)),
        Sweep(flights(), "n_target", (20, 40, 80, 160, 320)),
        Sweep(finite.LowerBoundFamily(points=4), "n_source", (30, 100, 300, 1000, 3000, 10_000)),
    ]
