import numpy as np
import pytest

from transfer_cvx.bench import run
from transfer_cvx.bench.finite_problems import (
    LowerBoundFamily,
    SpuriousClassification,
    SpuriousRegression,
)
from transfer_cvx.bench.methods import as_method
from transfer_cvx.finite.calibration import uniform_deviation
from transfer_cvx.theory import LinearPair


def mean_risks(problem, repeats, names=None):
    methods = {name: problem.methods[name] for name in names or problem.methods}
    results = run([problem], methods, repeats=repeats, seed=0, progress=False)
    cells = {name: results.cell(problem.name, name) for name in methods}
    assert not any(cell.failures for cell in cells.values())
    return {name: cell.mean for name, cell in cells.items()}


@pytest.mark.parametrize("problem", [SpuriousClassification(), SpuriousRegression()])
def test_the_adaptive_choice_has_under_half_the_risk_of_either_domain_alone(problem):
    risk = mean_risks(problem, 20, ["auto", "weak", "strong", "source-only", "target-only"])
    worst = max(risk["auto"], risk["weak"], risk["strong"])
    assert worst < min(risk["source-only"], risk["target-only"]) / 2


@pytest.mark.parametrize("problem", [SpuriousClassification(), SpuriousRegression()])
def test_algorithms_1_and_2_tie_where_the_sets_meet(problem):
    met = 0
    for seed in range(10):
        draw = problem.draw(np.random.default_rng(seed))
        weak, strong = (as_method(problem.methods[name])(draw) for name in ("weak", "strong"))
        if weak.intersects_:
            met += 1
            assert draw.losses(weak) == pytest.approx(draw.losses(strong))
    assert met >= 7


def test_the_strong_modulus_is_strictly_smaller_at_the_sizes_of_proposition_6s_sets():
    problem = SpuriousClassification()
    pair = problem.pair()
    eps_target, eps_source = (
        2 * uniform_deviation(rows, len(pair.target.risks), 0.05)
        for rows in (problem.n_target, problem.n_source)
    )
    assert pair.strong_modulus(eps_target, eps_source) == 0
    assert 0.5 < eps_target < pair.weak_modulus(eps_source) == pytest.approx(0.65)


def test_the_regression_rows_and_moduli_are_as_stated():
    problem = SpuriousRegression(n_source=100_000, n_target=100_000, width=2, spurious=1)
    draw, w = problem.draw(np.random.default_rng(0)), np.full(2, 2**0.5)
    for rows, second in ((draw.sources["source"], w), (draw.target, 0 * w)):
        assert rows.y.var() == pytest.approx(5, rel=0.02)
        assert rows.X.std(axis=0) == pytest.approx(1, rel=0.02)
        assert rows.y @ rows.X / 100_000 == pytest.approx([*w, *second], abs=0.03)
    spurious = LinearPair(np.eye(2), w, np.eye(2), 0 * w)
    assert problem.weak_modulus(0.01) == pytest.approx(4 + spurious.weak_modulus(0.01))
    nearest = 4 + spurious.target_excess_risk(w * 0.95)  # its excess source risk is 0.01
    assert problem.strong_modulus(nearest - 1e-6, 0.01) == 0.01
    assert problem.strong_modulus(nearest + 1e-6, 0.01) == nearest + 1e-6


@pytest.mark.parametrize(("beta", "rho", "kappa"), [(0, 1, 1), (0.5, 2, 3), (1, 1, 2)])
def test_theorem_2s_family_is_in_its_class_but_for_a_factor_in_the_noise_condition(
    beta, rho, kappa
):
    family = LowerBoundFamily(points=6, beta_source=beta, beta_target=beta, rho=rho, kappa=kappa)
    pair = family.pair([1, -1, 1, 1, -1, -1])
    assert all(pair.weak_modulus(eps) <= eps ** (1 / rho) for eps in np.geomspace(1e-5, 1, 50))
    assert pair.target.excess_risks.max() == pytest.approx(family.rate / 2)
    # The paper claims 1, from the distance to the best candidate; a diameter is twice that.
    assert pair.source.bernstein_constant(beta) <= 2**beta + 1e-9
    assert pair.target.bernstein_constant(beta) <= 2**beta + 1e-9
    assert beta < 1 or pair.source.bernstein_constant(beta) == pytest.approx(2)


@pytest.mark.parametrize(
    "options",
    [
        {"n_source": 100, "n_target": 10},
        {"n_source": 6400, "n_target": 10},
        {"n_source": 10, "n_target": 6400},
        {"n_source": 1000, "beta_source": 1},
    ],
    ids=str,
)
def test_theorem_2s_rate_is_the_measured_risk_up_to_a_constant(options):
    family = LowerBoundFamily(points=4, **options)
    assert 0.05 < mean_risks(family, 30, ["strong"])["strong"] / family.rate < 0.3


@pytest.mark.parametrize(
    "make",
    [
        lambda: SpuriousClassification(decoys=40),
        lambda: LowerBoundFamily(points=40),
        lambda: LowerBoundFamily(beta_source=2),
        lambda: SpuriousRegression(width=0),
    ],
)
def test_impossible_problems_are_refused(make):
    with pytest.raises(ValueError, match="Give "):
        make()
