import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor

from transfer_cvx import TransferRegressor
from transfer_cvx.bench import BASIC_METHODS, METHODS, PROPOSITION_8_METHODS, Simulation, Sweep, run
from transfer_cvx.bench.methods import Linear, target_only
from transfer_cvx.bench.suites import HARMFUL
from transfer_cvx.bench.tables import with_error

SMALL = Simulation("small", n_source=100, n_target=20, n_features=2, shift=0.2)


def untimed(results, name="small"):
    return [replace(t, seconds=None) for t in results.trials if t.case.scenario == name]


def test_results_depend_on_the_seed_but_not_on_jobs_or_other_scenarios():
    alone = untimed(run([SMALL], BASIC_METHODS, repeats=30))
    others = [replace(SMALL, name="other", shift=1), SMALL]
    assert untimed(run(others, BASIC_METHODS, repeats=30, jobs=2)) == alone
    assert untimed(run([SMALL], BASIC_METHODS, repeats=2, seed=1)) != alone[:8]


def test_summaries_are_of_paired_trials():
    results = run([SMALL], BASIC_METHODS, repeats=12)
    pooled, own = (
        np.array([t.risk for t in results.trials if t.method == name])
        for name in ("pooled", "target-only")
    )
    cell = results.cell("small", "pooled")
    assert (cell.mean, cell.q90) == pytest.approx((pooled.mean(), np.quantile(pooled, 0.9)))
    assert cell.standard_error == pytest.approx(pooled.std(ddof=1) / 12**0.5)
    assert cell.difference_error == pytest.approx((pooled - own).std(ddof=1) / 12**0.5)
    assert 0 < cell.negative_transfer == np.mean(pooled > own) < 1


def test_a_fallback_is_a_tie_and_the_bound_is_beside_the_risk():
    methods = {name: METHODS[name] for name in ("weak", "target-only")}
    weak, own = run([replace(SMALL, shift=100)], methods, repeats=10).cells
    assert (weak.difference, weak.negative_transfer, weak.within_bound) == (0, 0, 1)
    assert weak.mean < weak.bound < 30 * weak.mean
    assert own.bound is None


def test_proposition_8s_outer_set_accepts_a_harmful_source_that_the_other_sets_reject():
    results = run([HARMFUL], METHODS | PROPOSITION_8_METHODS, repeats=10)
    cells = {cell.method: cell for cell in results.cells}
    assert cells["strong-paper"].mean == pytest.approx(cells["pooled"].mean, rel=0.05)
    assert cells["strong-paper"].mean > 20 * cells["strong"].mean
    assert cells["strong-paper"].within_bound == 1
    assert cells["weak-paper"].difference == 0


def test_failed_fits_are_shown_in_every_format():
    def flaky(draw):
        if draw.target.y[0] > 0:
            raise RuntimeError("no luck")
        return target_only(draw)

    methods = {"flaky": flaky, "nan": lambda draw: Linear(np.nan, np.zeros(2)), **BASIC_METHODS}
    results = run([SMALL], methods, repeats=10)
    cell = results.cell("small", "flaky")
    assert 0 < cell.failures < cell.draws == 10
    assert results.cell("small", "nan").mean is None
    for text in (str(results), results.to_text(details=True), results.to_json(), results.to_csv()):
        assert "RuntimeError: no luck" in text


@pytest.mark.parametrize("kind", [KNeighborsRegressor, DecisionTreeRegressor])
def test_a_model_that_is_not_linear_gets_no_exact_risk(kind):
    methods = {"curved": lambda draw: kind().fit(*draw.target[:2])}
    [cell] = run([SMALL], methods, repeats=20).cells
    assert cell.failures == 20
    assert "use Holdout" in next(iter(cell.errors))


def test_a_users_estimator_is_cloned():
    mine = TransferRegressor("weak", tau=0.2)
    assert run([SMALL], {"mine": mine}, repeats=2).cells[0].failures == 0
    assert not hasattr(mine, "coef_")


def test_json_is_strict_and_csv_holds_no_formula():
    sweep = Sweep(replace(SMALL, name="=1+1", blind=1), "n_target", np.array([2, 20]))
    results = run([sweep], {"weak": METHODS["weak"]}, repeats=2)
    records = json.loads(results.to_json(), parse_constant=pytest.fail)["results"]
    assert [(r["value"], r["bound"] is None) for r in records] == [(2, True), (20, False)]
    rows = list(csv.DictReader(io.StringIO(results.to_csv())))
    assert [(r["scenario"], float(r["mean"])) for r in rows] == [
        ("'=1+1", r["mean"]) for r in records
    ]


@pytest.mark.parametrize(
    ("scenarios", "options", "message"),
    [
        ([], {}, "no scenarios"),
        ([SMALL, SMALL], {}, "own name"),
        ([SMALL], {"repeats": 1}, "at least 2"),
    ],
)
def test_bad_runs_are_refused(scenarios, options, message):
    with pytest.raises(ValueError, match=message):
        run(scenarios, **options)


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.5678, 0.032, "0.568 ±0.032"),
        (25.017, 0.03, "25.02 ±0.03"),
        (0, 0, "0"),
        (3e9, 2e8, "3e+09 ±2e+08"),
    ],
)
def test_a_mean_shows_the_digits_its_error_needs(value, error, text):
    assert with_error(value, error) == text
