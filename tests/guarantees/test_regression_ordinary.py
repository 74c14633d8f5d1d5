"""The default fit on series, repeated rows, weights and rare errors, against known truths."""

import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

import transfer_cvx as tc


def draws(count):
    return (np.random.default_rng([0, k]) for k in range(count))


def fit(X, y, source=0, **extra):
    domain = np.repeat([1, -1], [source, len(y) - source])
    return tc.TransferRegressor().fit(X, y, sample_domain=domain, **extra)


def series(rng, phi, n, *shape):
    shocks = rng.normal(size=(n + 100, *shape))
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], shocks, axis=0)[100:]


def design(X):
    return np.c_[np.ones(len(X)), X]


def coverage(model):
    """Of slopes that are all 1."""
    low, high = model.coef_interval().T
    return np.mean((low <= 1) & (high >= 1))


def fails(model, X, mean):
    return np.mean((model.predict(X) - mean) ** 2) > model.certificate_.risk_bound


def worth(X, y, **extra):
    return fit(X, y, **extra).certificate_.effective_rows / len(y)


def assert_honest(problems, covariance):
    """Intervals and bounds hold, at about the widths that the errors' true `covariance` gives."""
    found = []
    for X, errors, extra in problems:
        model, solve = fit(X, X.sum(axis=1) + errors, **extra), np.linalg.pinv(design(X))
        oracle = 3.92 * np.sqrt((solve @ covariance @ solve.T).diagonal()[1:])
        width = np.mean(np.diff(model.coef_interval())[:, 0] / oracle)
        found.append([coverage(model), fails(model, X, X.sum(axis=1)), width])
    covered, failed, width = np.mean(found, axis=0)
    assert covered >= 0.88
    assert failed <= 0.18
    assert 0.85 <= width <= 1.3


@pytest.mark.parametrize(("phi", "smooth", "n"), [(0.3, 0.9, 300), (0.7, 0, 100), (0.9, 0.9, 300)])
def test_series_in_order(phi, smooth, n):
    problems = ((series(rng, smooth, n, 3), series(rng, phi, n), {}) for rng in draws(50))
    assert_honest(problems, phi ** abs(np.subtract.outer(np.arange(n), np.arange(n))))


@pytest.mark.parametrize("stated", ["sample_group", "sample_time"])
@pytest.mark.parametrize(("units", "rows", "share"), [(15, 8, 0.8), (50, 2, 0.5), (30, 8, 0)])
def test_rows_that_share_a_group_or_a_time(stated, units, rows, share):
    who = np.arange(units * rows) % units

    def problem(rng):
        X = rng.normal(size=(units, 3))[who] + 0.3 * rng.normal(size=(len(who), 3))
        common, own = rng.normal(size=units)[who], rng.normal(size=len(who))
        return X, np.sqrt(share) * common + np.sqrt(1 - share) * own, {stated: who}

    covariance = share * np.equal.outer(who, who) + (1 - share) * np.eye(len(who))
    assert_honest(map(problem, draws(40)), covariance)


def test_smooth_features_let_weaker_dependence_count():
    def share_found(smooth):
        pairs = ((series(rng, smooth, 100, 3), series(rng, 0.33, 100)) for rng in draws(30))
        return np.mean([worth(X, y) < 1 for X, y in pairs])

    assert share_found(0.9) > share_found(0) + 0.3


@pytest.mark.parametrize("key", ["y", "feature"])
@pytest.mark.parametrize("kind", ["curved", "heavy", "binary"])
def test_sorting_independent_rows_changes_nothing(kind, key):
    for rng in draws(3):
        X = rng.normal(size=(600, 3))
        y = X.sum(axis=1) + rng.standard_t(2 if kind == "heavy" else 30, 600)
        y = {"curved": y + 2 * X[:, 0] ** 2, "heavy": y, "binary": np.where(y > 0, 1.0, 0)}[kind]
        i = np.lexsort((y if key == "y" else X[:, 0], np.arange(600) // 300))
        assert fit(X[i], y[i], 300).coef_interval() == pytest.approx(fit(X, y, 300).coef_interval())


def test_a_sorted_feature_that_is_a_clock_does_not_hide_a_series():
    assert worth(np.arange(200.0)[:, None], series(np.random.default_rng(0), 0.8, 200)) < 0.3


def test_shuffled_copies_are_worth_their_originals():
    rng = np.random.default_rng(0)
    i = rng.permutation(200) % 40
    assert worth(rng.normal(size=(40, 3))[i], rng.normal(size=40)[i]) == pytest.approx(0.2, rel=0.1)


@pytest.mark.parametrize("stated", [["group"], ["time"], ["group", "time"]])
def test_stated_structure_ignores_the_order_of_rows_and_the_names_of_groups(stated):
    rng = np.random.default_rng(0)
    group, time = np.divmod(np.sort(rng.choice(600, 480, replace=False)), 10)
    X = series(rng, 0.8, 480, 3)
    y = X.sum(axis=1) + series(rng, 0.8, 480)
    i = np.r_[rng.permutation(400), 400 + rng.permutation(80)]
    given = {"group": group, "time": time}
    moved = {"group": rng.permutation(60)[group][i], "time": time[i]}
    first = fit(X, y, 400, **{f"sample_{name}": given[name] for name in stated})
    second = fit(X[i], y[i], 400, **{f"sample_{name}": moved[name] for name in stated})
    assert second.coef_interval() == pytest.approx(first.coef_interval())


def test_each_group_has_its_own_series():
    group, time = np.divmod(np.arange(400), 20)
    stated = {"sample_group": group, "sample_time": time}
    problems = (
        (series(rng, 0.6, 20, 20, 3)[time, group], series(rng, 0.7, 20, 20)[time, group], stated)
        for rng in draws(40)
    )
    lags = abs(np.subtract.outer(time, time))
    assert_honest(problems, np.equal.outer(group, group) * 0.7**lags)


def test_wandering_slopes_are_discounted_beyond_the_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3))
    y = (X * series(rng, 0.99, 2000, 3)).sum(axis=1)
    assert worth(X, y, sample_time=np.arange(2000)) < 0.2


def test_a_thinned_series_is_worth_what_theory_says():
    rng, n = np.random.default_rng(0), 70_000
    effect = ((1 + 0.7) / (1 - 0.7) + 3 * (1 + 0.49) / (1 - 0.49)) / 4
    found = 1 / worth(series(rng, 0.7, n, 3), series(rng, 0.7, n))
    assert found == pytest.approx(effect, rel=0.2)


def test_thinned_groups_are_worth_what_theory_says():
    rng = np.random.default_rng(0)
    who = rng.permutation(280_000) // 10
    X, y = rng.normal(size=(28_000, 1))[who], rng.normal(size=28_000)[who]
    y += rng.normal(size=len(y))
    assert 1 / worth(X, y, sample_group=who) == pytest.approx(1 + 9 * 0.5, rel=0.2)


def weights(rng, spread, n):
    """Lognormal, or without a spread equal but for one very heavy row."""
    return np.exp(spread * rng.normal(size=n)) if spread else np.r_[np.ones(n - 1), 1e4]


@pytest.mark.parametrize("spread", [0.5, 1.5, 3, None])
def test_precisions_give_the_intervals_of_weighted_least_squares(spread):
    for rng in draws(5):
        X, w = rng.normal(size=(60, 3)), weights(rng, spread, 60)
        Z, y = design(X), rng.normal(size=60) / np.sqrt(w)
        inverse = np.linalg.inv(Z.T * w @ Z)
        best = inverse @ (Z.T * w) @ y
        reach = stats.t.ppf(0.975, 56) * np.sqrt(
            inverse.diagonal() * (w @ (y - Z @ best) ** 2) / 56
        )
        model = tc.TransferRegressor("weak").fit(X, y, sample_weight=w)
        assert model.coef_interval() == pytest.approx(np.c_[best - reach, best + reach][1:])
        assert np.ptp(fit(X, y, sample_weight=w).coef_interval(), 1).sum() < 2.5 * reach[1:].sum()
        assert np.isfinite(model.certificate_.risk_bound)


@pytest.mark.parametrize("spread", [1.5, None])
def test_sampling_weights_keep_intervals_honest(spread):
    covered = []
    for rng in draws(50):
        X, w = rng.normal(size=(300, 3)), weights(rng, spread, 300)
        covered.append(coverage(fit(X, X.sum(axis=1) + rng.normal(size=300), sample_weight=w)))
    assert np.mean(covered) >= 0.85


@pytest.mark.parametrize(("rate", "n"), [(0.01, 50), (0.05, 15), (0.2, 15)])
def test_the_bound_allows_for_events_that_the_target_missed(rate, n):
    failed = []
    for rng in draws(40):
        X, y = rng.normal(size=(1000 + n, 2)), rng.binomial(1, rate, 1000 + n)
        failed.append(fails(fit(X, y, 1000), X[1000:], rate))
    assert np.mean(failed) <= 0.1


@pytest.mark.parametrize(("noise", "n"), [(0, 50), (0.01, 50), (0.01, 100)])
def test_the_bound_allows_for_rare_discounts(noise, n):
    failed = []
    for rng in draws(60):
        X = rng.lognormal(size=(1000 + n, 1))
        y = X[:, 0] * (1 - rng.binomial(1, 0.05, len(X)) / 2) + noise * rng.normal(size=len(X))
        failed.append(fails(fit(X, y, 1000), X[1000:], 0.975 * X[1000:, 0]))
    assert np.mean(failed) <= 0.12


def test_a_far_noisier_source_does_not_lend_its_rare_errors():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1060, 2))
    y = X.sum(axis=1) + np.r_[30 * rng.standard_t(3, 1000), 0.1 * rng.normal(size=60)]
    alone = fit(X[1000:], y[1000:]).certificate_.risk_bound
    assert fit(X, y, 1000).certificate_.risk_bound < 3 * alone


def test_the_slope_of_a_feature_that_is_narrow_in_the_target_is_in_its_interval():
    held = []
    for rng in draws(20):
        X = rng.normal(size=(512, 5))
        X[500:, 0] *= 1e-5
        y = X.sum(axis=1) + rng.normal(size=512)
        y[500:] += 5e5 * X[500:, 0]
        lower, upper = fit(X, y, 500).coef_interval()[0]
        held.append(lower < 5e5 < upper)
    assert np.mean(held) >= 0.8


def test_mostly_zero_claims_keep_their_total():
    predicted = observed = 0
    for rng in draws(100):
        y = rng.binomial(1, 0.1, 1100) * rng.lognormal(size=1100)
        predicted += fit(rng.normal(size=(1100, 3)), y, 1000).intercept_
        observed += (y[:1000].mean() + y[1000:].mean()) / 2
    assert predicted == pytest.approx(observed, rel=0.07)


def test_risk_bound_is_the_worst_case_over_the_gaussian_set():
    rng = np.random.default_rng(0)
    X, y, new = rng.normal(size=(40, 1)), rng.normal(size=40), rng.normal(2, 3, size=(25, 1))
    model, Z = tc.TransferRegressor("weak", calibration="gaussian").fit(X, y), design(X)
    angle = np.linspace(0, 2 * np.pi, 5000)
    root = np.linalg.cholesky(np.linalg.inv(Z.T @ Z / 40) * model.certificate_.risk_bound)
    errors = design(new) @ root @ [np.cos(angle), np.sin(angle)]
    assert model.risk_bound(new) == pytest.approx(np.mean(errors**2, axis=0).max(), rel=1e-4)


@pytest.mark.parametrize("source", [0, 200])
def test_risk_bound_is_infinite_only_where_a_constant_column_moves(source):
    rng = np.random.default_rng(0)
    X = np.c_[rng.normal(size=260), np.full(260, 0.1)]
    model = fit(X, rng.normal(size=260), source)
    assert model.risk_bound(X[source:]) == pytest.approx(model.certificate_.risk_bound, rel=1e-3)
    assert model.risk_bound(np.r_[X, [[0, 1]]]) == np.inf


def test_the_bound_is_on_the_best_fit_within_binding_bounds():
    failed = []
    for rng in draws(30):
        X = rng.normal(size=(200, 2))
        y = X @ [1, -1] + 0.1 * rng.normal(size=200)
        failed.append(fails(tc.TransferRegressor(bounds=(0, None)).fit(X, y), X, X[:, 0]))
    assert np.mean(failed) <= 0.15


def test_a_sample_that_misses_the_large_claims_does_not_set_the_level():
    """The true mean is 1, and the target's few claims show a fifth of that."""
    levels = []
    for rng in draws(10):
        claims = rng.binomial(1, 0.05, 1000) * rng.lognormal(size=1000) / (0.05 * np.exp(0.5))
        y = np.r_[claims, rng.permutation(np.r_[np.zeros(48), 4, 6])]
        levels.append(fit(rng.normal(size=(1050, 2)), y, 1000).intercept_)
    assert np.mean(levels) > 0.45


def test_a_skewed_feature_gets_no_huge_slope_from_rows_that_miss_its_tail():
    for rng in draws(40):
        X = np.c_[rng.normal(size=(2020, 2)), rng.lognormal(0, 4, 2020)]
        y = X[:, 0] + np.log(X[:, 2]) / 2 + rng.normal(size=2020)
        model = fit(X, y, 2000)
        assert np.mean((model.predict(X) - y) ** 2) < 100 * y.var()
