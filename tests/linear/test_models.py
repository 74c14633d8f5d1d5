"""Each part of turning an existing model into anchors."""

from dataclasses import replace

import numpy as np
import pytest

from transfer_cvx.data.domains import Domains
from transfer_cvx.data.moments import summarise
from transfer_cvx.data.published import Published
from transfer_cvx.data.sample import Sample
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.frame import Frame
from transfer_cvx.linear.narrow.models import with_models
from transfer_cvx.linear.settings import Settings

W = np.array([1.0, -0.8, 0.6, 0.5, -0.4, 0.3])
RIGHT = Published(0.0, W)


def draw(n, seed=0, w=W):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, len(w)))
    return X, X @ w + rng.normal(size=n)


def fit(X, y, *models):
    return pipeline.fit(Domains({}, Sample.of(X, y), dict(enumerate(models))), Settings())


def risk(*models, n=12, w=W):
    fits = [fit(*draw(n, seed, w), *models) for seed in range(12)]
    return np.mean([np.sum((f.coef - w) ** 2) + f.intercept**2 for f in fits])


def deviations(X, y, model):
    rows = Sample.of(X, y)
    return 1 / with_models(Frame.around(summarise([rows])[0], None, True), [model], rows).shrink[:-1]


def test_a_right_model_helps():
    assert risk(RIGHT) < 0.2 * risk()


@pytest.mark.parametrize("factor", [100, 0.01, -1])
def test_a_model_in_other_units_is_recalibrated(factor):
    assert risk(Published(0.0, factor * W), n=20) < 0.7 * risk(n=20)


def test_the_mean_of_models_that_err_in_opposite_ways_is_an_anchor():
    gap = np.array([1, 1, -1, 1, 1, -1]) * 0.6
    assert risk(Published(0.0, W + gap), Published(0.0, W - gap)) < 0.4 * risk()


@pytest.mark.parametrize("with_intercept", [0, 1])
def test_a_stated_error_frees_its_coefficient(with_intercept):
    wrong = Published(0.0, W + 1.5 * np.eye(6)[2])
    error = 1.5 * np.eye(6 + with_intercept)[:, [2 + with_intercept]]
    assert risk(replace(wrong, error=error)) < 0.6 * risk(wrong)


def test_a_lacking_feature_is_learnt_sooner_than_a_zero():
    lacks = np.arange(6) == 2
    zero = Published(0.0, W * ~lacks)
    assert risk(replace(zero, lacks=lacks)) < 0.85 * risk(zero)


def test_a_level_that_is_not_given_is_the_targets_own():
    X, y = draw(4)
    found, moved = (fit(X, y + level, Published(None, W)) for level in (0, 50))
    assert moved.intercept - found.intercept == pytest.approx(50)
    assert np.mean(y - found.predict(X)) == pytest.approx(0, abs=1e-3)
    widths = [np.ptp(f.predict_interval(X[:1], 0.9)) for f in (found, fit(X, y, RIGHT))]
    assert widths[0] > widths[1]


def test_a_model_of_unknown_noise_is_not_taken_as_exact():
    X, y = draw(30, w=W + 0.15)
    moves = [np.abs(fit(X, y, m).coef - W).sum() for m in (RIGHT, replace(RIGHT, noise=1.0))]
    assert moves[0] > 1.1 * moves[1]


def test_a_models_noise_sets_the_intervals_of_few_rows():
    X, y = draw(3)
    low, high = (fit(X, y, replace(RIGHT, noise=v)).posterior.noise for v in (0.5, 2.0))
    assert high > 1.5 * low


def test_a_rare_feature_gets_a_wider_scale():
    X, y = draw(20)
    X[:, 0], X[:, 1] = np.arange(20) == 0, np.arange(20) % 2
    wider = deviations(X, y, RIGHT) / X.std(axis=0)
    assert wider[0] > 3
    assert wider[1] == pytest.approx(1, abs=0.05)


def test_the_models_own_scales_are_used_down_to_half_the_targets():
    X, y = draw(20)
    known = deviations(X, y, replace(RIGHT, deviation=np.array([7, 1e-3, 0, 0, 0, 0])))
    assert known == pytest.approx([7, *(deviations(X, y, RIGHT)[1:] * [0.5, 1, 1, 1, 1])])


def test_a_feature_that_never_varies_keeps_the_models_slope():
    X, y = draw(20)
    y, X[:, 0] = y - X[:, 0], 0
    assert fit(X, y, RIGHT).coef[0] == pytest.approx(W[0], abs=0.3)
