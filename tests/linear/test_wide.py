import tracemalloc
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from transfer_cvx import Rows
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.evidence import evidence_of
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear.route import wide_share
from transfer_cvx.linear.settings import Settings
from transfer_cvx.linear.wide import estimate
from transfer_cvx.linear.wide.regression import regress
from transfer_cvx.linear.wide.stack import Stack


def sample(sizes, d=150, seed=0, weighted=False, useless=()):
    """The target and then the sources. The truth is 1 on the first three features."""
    rng = np.random.default_rng(seed)
    domains = []
    for k, n in enumerate(sizes):
        X = rng.normal(size=(n, d))
        y = X[:, slice(3, 6) if k in useless else slice(3)].sum(axis=1) + rng.normal(size=n)
        domains.append(Rows(X, y, rng.uniform(0.2, 2, n) if weighted else None))
    return domains


def read(rows):
    return Sample.of(*rows).read()


def fit(domains, intercept=True):
    """The estimate in the user's units."""
    target, *sources = map(read, domains)
    found = estimate(Domains.given(sources, target), Settings(fit_intercept=intercept))
    frame, posterior = found.frame, found.posterior
    level, coef = frame.coefficients(posterior.mean)
    errors = np.sqrt(posterior.low_rank.variances())
    return SimpleNamespace(
        intercept=level,
        coef=coef,
        source_shares=posterior.shares,
        noise=posterior.noise * frame.y_unit**2,
        level_error=errors[0] * frame.y_unit,
        variances=(errors[frame.first_slope :] * frame.slope_unit) ** 2,
    )


def error(result):
    return np.sum((result.coef - (np.arange(len(result.coef)) < 3)) ** 2)


def test_the_share_is_zero_for_ample_rows_or_few_features_and_has_no_step():
    assert wide_share(1385, 100) == wide_share(20_100, 2000) == 0
    assert wide_share(10, 30) == 0
    assert wide_share(1000, 20_000) == 1
    for rows in (50, 300, 2000):
        shares = [wide_share(rows + 20, d) for d in range(1, 1000)]
        assert 0 <= np.diff(shares).min() <= np.diff(shares).max() < 0.07


@pytest.mark.parametrize(("d", "intercept"), [(40, True), (40, False), (300, True), (300, False)])
def test_units_and_order_do_not_matter(d, intercept):
    domains = sample([50, 60, 70, 2, 3], d, weighted=True, useless=[2])
    rng = np.random.default_rng(1)
    units, order = 10.0 ** rng.uniform(-100, 100, d), rng.permutation(d)
    moved = []
    for X, y, weight, *_ in domains:
        rows = rng.permutation(len(y))
        changed = ((X + 50 * intercept) * units)[rows][:, order]
        moved.append(Rows(changed, 1e-9 * y[rows], weight[rows] * rng.uniform(1, 1e6)))
    before, after = fit(domains, intercept), fit([moved[0], *moved[:0:-1]], intercept)
    assert_allclose(after.coef * units[order] * 1e9, before.coef[order], atol=1e-7)
    assert_allclose(after.source_shares[::-1], before.source_shares, atol=1e-7)
    assert_allclose(after.variances * (units[order] * 1e9) ** 2, before.variances[order], 1e-5)
    level = before.intercept - 50 * intercept * before.coef.sum()
    assert after.intercept * 1e9 == pytest.approx(level, abs=1e-5)


@pytest.mark.parametrize("d", [40, 300])
def test_sparse_input_gives_the_dense_answer_and_is_left_unchanged(d):
    domains = [
        Rows(np.c_[X * (X > 0.5), 1e9 + X[:, 0], np.full(len(y), 0.1)], y, weight)
        for X, y, weight, *_ in sample([50, 60, 70], d, weighted=True)
    ]
    stored = [Rows(sparse.csc_matrix(X), y, weight) for X, y, weight, *_ in domains]
    assert_allclose(fit(stored).coef, fit(domains).coef, atol=1e-6)
    assert all(np.array_equal(a.X.toarray(), b.X) for a, b in zip(stored, domains, strict=True))


@pytest.mark.parametrize(("stored", "most"), [(False, 3.0), (True, 0.5)])
def test_memory_follows_the_rows_and_sparse_input_stays_sparse(stored, most):
    n, d = (1000, 40_000) if stored else (500, 10_000)
    rng = np.random.default_rng(0)
    X = sparse.random_array((n, d), density=0.01, rng=rng, format="csr")
    X, y = X if stored else X.toarray(), rng.normal(size=n)
    fit(sample([20, 20]))  # so that imports are not counted
    tracemalloc.start()
    fit([Rows(X[:100], y[:100]), Rows(X[100:], y[100:])])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < most * 8 * n * d


def test_it_finds_one_useful_source_among_four_that_agree_with_each_other():
    result = fit(sample([50] + [80] * 5, useless=[1, 2, 4, 5]))
    assert result.source_shares[2] > 0.5
    assert result.source_shares.sum() - result.source_shares[2] < 0.02
    assert error(result) < 0.1


def test_a_source_on_another_scale_is_rescaled():
    target, source = sample([25, 200])
    assert error(fit([target, Rows(source.X, -3 * source.y)])) < 0.2


def test_the_intercept_is_borrowed_only_where_the_levels_agree():
    target, source = sample([10, 300])
    same, apart = fit([target, source]), fit([target, Rows(source.X, source.y + 100)])
    assert apart.intercept == pytest.approx(np.mean(target.y - target.X @ apart.coef), abs=0.01)
    assert same.level_error < 0.8 * apart.level_error
    assert_allclose(same.coef, apart.coef, atol=1e-8)


def test_without_an_intercept_a_constant_column_takes_its_place():
    domains = [Rows(np.c_[X, np.ones(len(y))], y + 5) for X, y, *_ in sample([40, 150])]
    result = fit(domains, intercept=False)
    assert result.intercept == 0
    assert result.coef[-1] == pytest.approx(5, abs=0.3)
    beside_intercept = fit(domains)
    assert beside_intercept.coef[-1] == beside_intercept.variances[-1] == 0


def test_weights_decide_between_two_kinds_of_row():
    first, second = sample([150, 150], useless=[1])
    X, y = np.r_[first.X, second.X], np.r_[first.y, second.y]
    for light, most in [(1e-9, 0.1), (0.05, 0.15)]:
        assert error(fit([Rows(X, y, np.repeat([1, light], 150))])) < most
    assert error(fit([Rows(X, y)])) > 1


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_copied_rows_act_as_weights(container):
    target, source = sample([30, 100])
    copies = np.random.default_rng(0).integers(1, 4, 100)
    copied = Rows(container(source.X.repeat(copies, axis=0)), source.y.repeat(copies))
    result = fit([target, copied])
    assert_allclose(result.coef, fit([target, Rows(source.X, source.y, copies)]).coef, atol=1e-8)
    assert 0.5 < result.noise < 2


@pytest.mark.parametrize("sizes", [[1, 200], [2, 200], [200], [5] + [1] * 200, [5] + [5] * 50])
def test_tiny_domains(sizes):
    result = fit(sample(sizes))
    assert error(result) < 0.2
    assert len(result.source_shares) == len(sizes) - 1
    assert result.source_shares.sum() <= 1 + 1e-12


def test_constant_responses_or_features_give_a_constant():
    domains = sample([20, 30])
    flat = fit([Rows(X, np.full(len(y), 0.7)) for X, y, *_ in domains])
    assert (flat.intercept, flat.noise) == (pytest.approx(0.7), 0)
    blind = fit([Rows(0 * domains[0].X + 0.1, domains[0].y)])
    assert blind.intercept == pytest.approx(domains[0].y.mean())
    assert blind.noise == pytest.approx(domains[0].y.var(ddof=1))
    assert not flat.coef.any()
    assert not blind.coef.any()


def test_a_response_without_noise_is_recovered():
    assert error(fit([Rows(X, X[:, :3].sum(axis=1)) for X, _, *_ in sample([30, 60])])) < 1e-6


def test_a_problem_too_large_is_refused():
    X = sparse.eye_array(15_001, format="csr")
    with pytest.raises(ValueError, match="at most 15,000"):
        fit([Rows(X, np.arange(15_001.0))])


def test_expectation_propagation_agrees_with_the_exact_sum_over_all_priors():
    stack = Stack.of(evidence_of([read(sample([25], d=4)[0])]), intercept=False)
    design = stack.design(np.ones(1))
    result = regress(design, stack.y)
    posterior, prior = result.approximation, result.prior
    logs, means = [], []
    for choice in product(range(prior.variances.shape[1]), repeat=len(prior.variances)):
        at = range(len(choice)), choice
        variance = posterior.ridge + posterior.model.atoms @ prior.variances[at]
        outer = stack.values * variance @ stack.values.T + posterior.noise * np.eye(25)
        logs.append(prior.log_weights[at].sum() + multivariate_normal(cov=outer).logpdf(stack.y))
        means.append(variance * (np.linalg.solve(outer, stack.y) @ stack.values))
    exact = logsumexp(logs)
    assert posterior.log_evidence(prior) - 25 / 2 * np.log(2 * np.pi) == pytest.approx(
        exact, abs=0.1
    )
    assert_allclose(posterior.mean, np.exp(np.array(logs) - exact) @ means, atol=0.02)


@pytest.mark.parametrize("d", [15, 150])
def test_holding_out_the_target_is_gaussian_conditioning(d):
    target, source = sample([30, 40], d)
    stack = Stack.of(evidence_of([read(target), read(source)]), intercept=False)
    result = regress(stack.design(np.ones(2)), stack.y)
    posterior, Z = result.approximation, stack.values
    atoms, sites = posterior.model.atoms, posterior.sites
    outer = Z * (posterior.ridge + atoms @ (1 / sites.precision)) @ Z.T + posterior.noise * np.eye(
        70
    )
    centred = stack.y - Z @ (atoms @ (sites.shift / sites.precision))
    expected = centred[:30] - outer[:30, 30:] @ np.linalg.solve(outer[30:, 30:], centred[30:])
    held = posterior.hold_out(np.pad(stack.target_span, ((0, 40), (0, 0))), 30, result.prior)
    assert_allclose(stack.target_span @ held.colour @ held.errors, expected, atol=1e-7)
