"""`fit_targets` shares work on the sources, and changes no result by it."""

import numpy as np
import pandas as pd
import pytest

from transfer_cvx import Rows, TransferRegressor
from transfer_cvx.linear import hierarchy, quadratic

COLUMNS = ["a", "b", "c"]


def rows(seed, n, spread=1.0, columns=COLUMNS):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(spread * rng.normal(size=(n, 3)) + seed % 3, columns=COLUMNS)
    y = X.to_numpy() @ ([1, -2, 3] + rng.normal(size=3) / 4) + seed + rng.normal(size=n)
    return Rows(X[columns], y)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("sources", [1, 6])
def test_each_target_gets_the_fit_that_it_would_get_alone(sources, intercept):
    source = [rows(k, 200) for k in range(sources)]
    targets = {
        "usual": rows(10, 20, 0.8),
        "another": rows(11, 30, 0.8),
        "wider": rows(12, 20, 5.0),
        "reordered": rows(13, 20, 0.8, ["c", "a", "b"]),
        "last": rows(14, 9, 0.8),
    }
    template = TransferRegressor(fit_intercept=intercept)
    for name, model in template.fit_targets(source, targets).items():
        alone = template.fit_moments(source, targets[name])
        np.testing.assert_allclose(model.coef_, alone.coef_, atol=1e-7)
        np.testing.assert_allclose(model.intercept_, alone.intercept_, atol=1e-7)
        np.testing.assert_allclose(model.coef_interval(), alone.coef_interval(), atol=1e-6)


@pytest.mark.parametrize(
    ("sources", "module", "work"), [(1, quadratic, "eigh"), (6, hierarchy, "_iterated")]
)
def test_the_work_on_all_the_sources_is_done_once(monkeypatch, sources, module, work):
    calls, real = [], getattr(module, work)

    def counted(*arguments):
        calls.append(len(arguments[-1]))
        return real(*arguments)

    monkeypatch.setattr(module, work, counted)
    targets = {k: rows(k, 20, 0.5) for k in range(10, 15)}
    TransferRegressor().fit_targets([rows(k, 200) for k in range(sources)], targets)
    assert calls.count(3 if sources == 1 else sources) == 1


def test_sources_too_wide_for_moments_serve_many_targets():
    X = np.random.default_rng(0).normal(size=(60, 10_001))
    source, target = Rows(X[:40], X[:40, 0]), Rows(X[40:], X[40:, 0])
    model = TransferRegressor().fit_targets(source, {"only": target})["only"]
    assert model.coef_ == pytest.approx(TransferRegressor().fit_moments(source, target).coef_)
