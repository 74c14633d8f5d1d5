"""Hard constrained fits on every back end. `python -m tests.geometry.hard_problems` runs all."""

import sys
from collections import Counter

import numpy as np

from transfer_cvx import Monotone, NormBall, SolverError, SumTo, TransferRegressor

COUNT = 330
SOLVERS = ["clarabel", "ecos", "scs"]
METHODS = ["auto", "weak", "strong"]
AGREEMENT = 0.01  # between predictions, as a share of the target's spread or the fit's error


def classes(size, d):
    """Eleven classes, for coefficients of about that size."""
    simplex = {"bounds": (0, None), "constraints": SumTo(size)}
    return [
        {"bounds": (0, None)},
        {"bounds": (-0.3 * size, 0.3 * size)},
        {"bounds": (size, 2 * size)},
        {"bounds": (-1e9, 1e9)},
        {"bounds": ([0] + [-1e9] * (d - 1), 1e9)},
        simplex,
        simplex | {"constraints": [SumTo(size), NormBall(0.8 * size)]},
        {"constraints": Monotone()},
        {"bounds": (0, size), "constraints": Monotone(increasing=False)},
        {"constraints": NormBall(size)},
        {"constraints": NormBall(size, 1)},
    ]


def problem(seed):
    """Rows, a method and a class. Any 33 seeds in a row pair every class with every method."""
    rng = np.random.default_rng(seed)
    d, n_target = rng.choice([3, 6, 10]), rng.choice([5, 30, 100])
    units = 10.0 ** (rng.uniform(-3, 3, d) if rng.random() < 0.4 else rng.choice([-3, 0, 3], 1))
    domain = np.repeat([-1, 1], [n_target, 300])
    Z = rng.normal(size=(len(domain), d)) + rng.choice([0, 2]) * rng.normal(size=(len(domain), 1))
    slopes = rng.normal(size=d) + np.outer(domain > 0, rng.choice([0, 0.3, 5]) * rng.normal(size=d))
    y = (Z * slopes).sum(axis=1) + rng.choice([0, 0.01, 1]) * rng.normal(size=len(domain))
    size = rng.choice([1, 1 / np.median(units)])  # a size of 1 may be far from the data
    return (Z * units, y, domain), METHODS[seed % 3], classes(size, d)[seed % 11]


def faults(seed):
    """Each back end that raised, or that disagreed with the first to answer."""
    (X, y, domain), method, options = problem(seed)
    found, fits, target = [], {}, domain < 0
    for solver in SOLVERS:
        try:
            model = TransferRegressor(method, solver=solver, **options).fit(X, y, domain)
            fits[solver] = model.predict(X[target])
        except SolverError:
            found.append((solver, "error"))
    for solver, fit in fits.items():
        first = next(iter(fits.values()))
        spread = max(y[target].std(), (first - y[target]).std())
        if np.abs(fit - first).max() > AGREEMENT * spread:
            found.append((solver, "disagreement"))
    return found


def tally(seeds):
    """How often each fault occurred, after checking that none is beyond what is promised."""
    found = {seed: faults(seed) for seed in seeds}
    counts = Counter(fault for each in found.values() for fault in each)
    allowed = {(solver, "error"): 0.02 * len(seeds) for solver in ("ecos", "scs")}
    assert all(count <= allowed.get(fault, 0) for fault, count in counts.items()), {
        seed: each for seed, each in found.items() if each
    }
    return counts


if __name__ == "__main__":
    start = int(sys.argv[1]) if sys.argv[1:] else 0
    print(f"Faults in {COUNT} problems:", dict(tally(range(start, start + COUNT))))
