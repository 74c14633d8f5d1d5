"""Fit every method to the same draws of every scenario."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from transfer_cvx._typing import Array
from transfer_cvx.bench.cells import REFERENCE, Case, Trial
from transfer_cvx.bench.draw import Draw, Learner, Scenario, Sweep
from transfer_cvx.bench.methods import METHODS, as_method
from transfer_cvx.bench.ratios import Contrast
from transfer_cvx.bench.results import Results

DRAWS_PER_TASK = 25
# Differences below this share of the risk are rounding: a fallback to the target's fit is a tie.
TIE = 1e-9


def run(
    scenarios: Iterable[Scenario | Sweep],
    methods: Mapping[str, Any] | Callable[[Scenario], Mapping[str, Any]] | None = None,
    *,
    repeats: int = 50,
    seed: int = 0,
    jobs: int = 1,
    progress: bool = False,
    default: Mapping[str, Any] = METHODS,
) -> Results:
    """Compare methods on paired draws. A fit that fails is recorded, and the run goes on.

    Parameters
    ----------
    scenarios : iterable of Simulation, Holdout, Sweep or your own Scenario
    methods : mapping of name to estimator or function, optional
        An estimator's `fit` takes `sample_domain`; a function takes a `Draw` and returns a fitted
        model. Each is compared with the one named "target-only". In place of the mapping, a
        function may return one for each scenario.
    repeats : int
        Draws of each scenario.
    seed : int
        A draw depends on this, its scenario and its number, and on nothing else.
    jobs : int
        Processes; -1 for one per core.
    progress : bool
        Show a bar if standard error is a terminal.
    default : mapping like `methods`
        With no `methods`, those for a scenario that has none of its own.

    Examples
    --------
    >>> from transfer_cvx.bench import BASIC_METHODS, Simulation
    >>> results = run([Simulation("same")], BASIC_METHODS, repeats=5)
    >>> results.cell("same", "auto").mean < results.cell("same", "target-only").mean
    True
    """
    if repeats < 2 or seed < 0 or jobs == 0:
        raise ValueError(
            f"repeats is {repeats}, seed {seed} and jobs {jobs}; give repeats of at least 2, "
            "a seed of at least 0, and jobs of at least 1 (or -1 for every core)."
        )

    def methods_of(scenario: Scenario) -> Mapping[str, Any]:
        if callable(methods):
            return methods(scenario)
        return methods or getattr(scenario, "methods", default)

    tasks = [
        (case, scenario, methods_of(scenario), seed, range(repeats)[start : start + DRAWS_PER_TASK])
        for case, scenario in _cases(scenarios)
        for start in range(0, repeats, DRAWS_PER_TASK)
    ]
    batches = Parallel(jobs, return_as="generator")(delayed(_run_draws)(*task) for task in tasks)
    bar = tqdm(batches, total=len(tasks), disable=None if progress else True, leave=False)
    return Results(tuple(trial for batch in bar for trial in batch), seed)


def _cases(scenarios: Iterable[Scenario | Sweep]) -> list[tuple[Case, Scenario]]:
    cases = []
    for entry in scenarios:
        points = entry if isinstance(entry, Sweep) else [(entry, None, None)]
        for scenario, parameter, value in points:
            rate = getattr(scenario, "rate", None)
            cases.append((Case(scenario.name, scenario.measure, parameter, value, rate), scenario))
    if not cases:
        raise ValueError("There are no scenarios; give at least one.")
    [(case, times)] = Counter(case for case, _ in cases).most_common(1)
    if times > 1:
        raise ValueError(f"{case.label!r} is there {times} times; give each scenario its own name.")
    return cases


def _run_draws(
    case: Case, scenario: Scenario, methods: Mapping[str, Any], seed: int, numbers: range
) -> list[Trial]:
    trials = []
    # Sums differ in their last digits with the number of threads, which `jobs` would change.
    with threadpool_limits(1):
        for number in numbers:
            draw = scenario.draw(np.random.default_rng([seed, number]))
            fits = {
                name: _attempt(Trial(case, name, number), as_method(method), draw)
                for name, method in methods.items()
            }
            reference = fits[REFERENCE][1] if REFERENCE in fits else None
            first = next(iter(fits.values()))[1]
            trials += [_paired(*fit, reference, first, draw) for fit in fits.values()]
    return trials


def _attempt(trial: Trial, method: Learner, draw: Draw) -> tuple[Trial, Array | None]:
    try:
        start = time.perf_counter()
        model = method(draw)
        seconds = time.perf_counter() - start
        losses = np.atleast_1d(draw.losses(model))
        if not np.isfinite(losses).all():
            raise ValueError("The predictions are not all finite.")
    except Exception as error:  # whatever a user's estimator raises is a result
        return replace(trial, error=f"{type(error).__name__}: {error}"), None
    if draw.predictions:
        found = draw.predictions(model)
        trial = replace(trial, scores=found.scores(), calibration=found.calibration())
    bound = draw.bound(model) if draw.bound else None
    variance = draw.pool_variance(losses)
    risk = float(losses.mean())
    return replace(trial, risk=risk, pool_variance=variance, seconds=seconds, bound=bound), losses


def _paired(
    trial: Trial, losses: Array | None, reference: Array | None, first: Array | None, draw: Draw
) -> Trial:
    if losses is None:
        return trial
    if first is not None:
        trial = replace(trial, contrast_to_first=_contrast(losses, first, draw))
    if reference is None:
        return trial
    trial = replace(trial, contrast=_contrast(losses, reference, draw))
    if _tied(losses, reference):
        return replace(trial, difference=0.0)
    gaps = losses - reference
    variance = draw.pool_variance(gaps)
    return replace(trial, difference=float(gaps.mean()), difference_pool_variance=variance)


def _contrast(losses: Array, others: Array, draw: Draw) -> Contrast:
    if _tied(losses, others):
        return Contrast(0.0)
    return Contrast.of(losses, others, draw.pool_variance)


def _tied(losses: Array, others: Array) -> bool:
    return bool(abs(losses - others).sum() <= TIE * abs(others).sum())
