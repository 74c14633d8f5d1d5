import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import ndtr
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

from tests.finite_support import assert_rare
from transfer_cvx import TargetKFold, TransferClassifier


@parametrize_with_checks([TransferClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def sample(seed, source=(1, 0.6, 1), target=(1, 0.6, 0), n_source=1500, n_target=100):
    """Each feature is Gaussian around plus or minus its mean, by class."""
    rng = np.random.default_rng(seed)
    domain = np.repeat([1, -1], [n_source, n_target])
    y = rng.integers(0, 2, len(domain))
    means = np.where(domain[:, None] < 0, target, source)
    return rng.normal(size=means.shape) + means * (2 * y[:, None] - 1), y, domain


def excess_error(stump, means):
    mean = means[stump.feature]
    error = (ndtr(stump.threshold - mean) + ndtr(-stump.threshold - mean)) / 2
    return (error if stump.above else 1 - error) - ndtr(-max(means))


def test_one_domain_gives_the_exact_empirical_risk_minimiser():
    X, y, _ = sample(0, n_source=150, n_target=0)
    agree = np.concatenate([((x[:, None] > x) == y[:, None]).mean(axis=0) for x in X.T])
    assert TransferClassifier().fit(X, y).score(X, y) == max(agree.max(), 1 - agree.min())


@pytest.mark.parametrize("calibration", ["auto", "adaptive", "root-n", "localized"])
def test_the_target_rejects_a_spurious_feature_and_the_source_places_the_threshold(calibration):
    fits = [TransferClassifier(calibration=calibration).fit(*sample(seed)) for seed in range(10)]
    assert np.mean([excess_error(fit.estimator_, (1, 0.6, 0)) for fit in fits]) < 0.01


def test_a_source_with_reversed_labels_is_overruled():
    model = TransferClassifier().fit(*sample(0, source=(-1, -1, -1), n_target=300))
    assert not model.intersects_
    assert excess_error(model.estimator_, (1, 0.6, 0)) < 0.05


def test_the_certified_bound_covers_new_rows():
    failures, bounds = [], []
    for seed in range(60):
        model = TransferClassifier().fit(*sample(seed, (1, 2), (1, 0.7), 300, 500))
        bounds.append(model.certificate_.risk_bound)
        failures.append(excess_error(model.estimator_, (1, 0.7)) > bounds[-1])
    assert_rare(failures, 0.05)
    assert max(bounds) < 0.35


@pytest.mark.parametrize("method", ["auto", "weak", "strong"])
def test_order_units_and_label_names_change_nothing(method):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        X, y, domain = sample(seed, rng.normal(size=4), rng.normal(size=4), 60, 15)
        rows, columns = rng.permutation(75), rng.permutation(4)
        unit = 10.0 ** rng.integers(-8, 8, 4) * rng.choice([-1, 1], 4)
        new = rng.normal(size=(200, 4))
        plain = TransferClassifier(method=method).fit(X, y, domain)
        other = TransferClassifier(method=method).fit(
            ((X + 100) * unit)[rows][:, columns], np.array(["z", "a"])[y[rows]], domain[rows]
        )
        assert (
            (other.predict(((new + 100) * unit)[:, columns]) == "a") == plain.predict(new)
        ).all()


def test_the_summary_names_the_rule():
    X = pd.DataFrame({"noise": [0, 1, 0, 1], "age": [20, 30, 50, 60]})
    model = TransferClassifier().fit(X, ["no", "no", "yes", "yes"])
    assert "'yes' if age > 40, else 'no'" in pickle.loads(pickle.dumps(model)).summary()
    assert "always 'no'" in TransferClassifier().fit(X, ["no"] * 4).summary()


def test_candidates_take_text_columns_and_many_classes_and_survive_a_grid_search():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"colour": rng.choice(["red", "green", "blue"], 400)})
    y, domain = X["colour"].str.len(), np.tile([1, 1, 1, 1, -1], 60)
    encoder = make_column_transformer((OneHotEncoder(), ["colour"]))
    models = [DummyClassifier(), make_pipeline(encoder, DecisionTreeClassifier())]
    models = [model.fit(X[:100], y[:100]) for model in models]
    search = GridSearchCV(TransferClassifier(models), {"method": ["weak", "strong"]}, cv=3)
    best = search.fit(X[100:], y[100:], sample_domain=domain).best_estimator_
    assert (best.index_, best.classes_.tolist(), search.best_score_) == (1, [3, 4, 5], 1)
    assert best.estimator_ is models[1]


def test_domains_are_routed_through_a_pipeline_and_a_splitter():
    X, y, domain = sample(0, source=(0, 0, 1), target=(2, 0, 0))
    pipeline = make_pipeline(StandardScaler(), TransferClassifier())
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(pipeline, {"transferclassifier__tau": [0.05]}, cv=TargetKFold(3))
        search.fit(X, y, sample_domain=domain)
    assert search.best_estimator_[-1].certificate_.target_rows == 100
    assert search.best_score_ > 0.85


def test_bad_input_is_named():
    X, y, domain = sample(0, n_source=10, n_target=10)
    with pytest.raises(ValueError, match="Pass candidates"):
        TransferClassifier().fit(X, np.arange(20) % 3, domain)
    with pytest.raises(ValueError, match="No target rows"):
        TransferClassifier().fit(X, y, domain > 0)
    with pytest.raises(TypeError, match="no predict method"):
        TransferClassifier(["tree"]).fit(X, y, domain)
