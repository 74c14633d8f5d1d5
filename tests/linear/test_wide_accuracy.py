"""Accuracy and interval coverage on simulated wide problems.

Run as a script, this prints the tables of docs/wide-data.md.
"""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LassoCV, RidgeCV

from transfer_cvx import TransferRegressor


@dataclass(frozen=True)
class Scenario:
    features: int = 400
    target_rows: int = 80
    source_rows: int = 150
    useful: int = 4
    useless: int = 0
    dense: bool = False
    correlation: float = 0.4
    changed: int = 0

    def design(self, rng, n):
        noise = rng.normal(size=(n, self.features + 100))
        fresh = np.sqrt(1 - self.correlation**2)
        return lfilter([fresh], [1, -self.correlation], noise)[:, 100:]

    def truth(self, rng):
        size = self.features if self.dense else 8
        coef = np.zeros(self.features)
        coef[rng.permutation(self.features)[:size]] = rng.normal(size=size)
        return coef * np.sqrt(3) / np.linalg.norm(coef)

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        truth = self.truth(rng)
        near = truth + rng.normal(0, np.sqrt(0.02 / self.features), (self.useful, self.features))
        truth[rng.permutation(self.features)[: self.changed]] += 0.7
        coefs = np.array([truth, *near, *(self.truth(rng) for _ in range(self.useless))])
        domain = np.repeat(
            range(len(coefs)), [self.target_rows] + [self.source_rows] * len(coefs[1:])
        )
        X = self.design(rng, len(domain))
        y = np.sum(X * coefs[domain], axis=1) + rng.normal(size=len(X))
        return X, y, domain, truth, self.design(rng, 1000)


SCENARIOS = {
    "sparse, 4 of 4 useful": Scenario(),
    "sparse, 1 of 4 useful": Scenario(useful=1, useless=3),
    "sparse, 0 of 4 useful": Scenario(useful=0, useless=4),
    "sparse, 3 coefficients differ": Scenario(changed=3),
    "sparse, 16 of 24 small sources useful": Scenario(source_rows=25, useful=16, useless=8),
    "dense, 4 of 4 useful": Scenario(dense=True),
    "dense, 2 of 4 useful": Scenario(dense=True, useful=2, useless=2),
    "dense, 0 of 4 useful": Scenario(dense=True, useful=0, useless=4),
    "dense, correlation 0.95": Scenario(dense=True, correlation=0.95),
}


def ridge():
    return RidgeCV(np.logspace(-1, 5, 25))


def measure(scenario, draws, peer):
    """Mean risks (ours, `peer` on the target, `peer` on all rows) and coverages at 95%."""
    rows = []
    for seed in range(draws):
        X, y, domain, truth, new = scenario.draw(seed)
        ours = TransferRegressor(target=0).fit(X, y, sample_domain=domain)
        models = ours, peer().fit(X[domain == 0], y[domain == 0]), peer().fit(X, y)
        risks = [np.mean((model.predict(new) - new @ truth) ** 2) for model in models]
        responses = new @ truth + np.random.default_rng([seed, 1]).normal(size=len(new))
        predicted = inside(responses, ours.predict_interval(new))
        covered = inside(truth, ours.coef_interval())
        largest = np.argsort(-np.abs(truth))[:8]
        rows.append([*risks, predicted.mean(), covered.mean(), covered[largest].mean()])
    return np.mean(rows, axis=0)


def inside(values, intervals):
    return (intervals[:, 0] <= values) & (values <= intervals[:, 1])


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("sparse, 4 of 4 useful", 0.06),
        ("sparse, 1 of 4 useful", 0.2),
        ("sparse, 3 coefficients differ", 0.3),
        ("sparse, 16 of 24 small sources useful", 0.15),
    ],
)
def test_useful_sources_bring_the_risk_near_that_of_knowing_the_support(name, most):
    risk, _, _, predicted, covered, largest = measure(SCENARIOS[name], 4, ridge)
    assert largest >= 0.85
    assert risk < most
    assert 0.9 < predicted < 0.98
    assert covered > 0.95


def test_useless_sources_leave_it_as_good_as_the_lasso_on_the_target():
    scenario = replace(SCENARIOS["sparse, 0 of 4 useful"], features=200, source_rows=100)
    risk, target, *_ = measure(scenario, 4, lambda: LassoCV(eps=0.02, alphas=20))
    assert risk < target


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name.startswith("dense")])
def test_a_dense_truth_is_fitted_about_as_well_as_by_the_better_ridge(name):
    risk, target, pooled, predicted, _, largest = measure(SCENARIOS[name], 5, ridge)
    assert largest >= 0.85
    assert risk < 1.1 * min(target, pooled)
    assert 0.9 < predicted < 0.985


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize("rows", [80, 240], ids=["target rows", "all rows"])
def test_accuracy_does_not_jump_where_features_come_to_outnumber_rows(rows, dense):
    X, y, domain, truth, new = Scenario(rows - 3, 80, 160, useful=1, dense=dense).draw(0)
    rng = np.random.default_rng(1)
    idle, new_idle = rng.normal(size=(len(X), 6)), rng.normal(size=(len(new), 6))
    risks = []
    for extra in range(7):
        model = TransferRegressor(target=0).fit(np.c_[X, idle[:, :extra]], y, sample_domain=domain)
        risks.append(np.mean((model.predict(np.c_[new, new_idle[:, :extra]]) - new @ truth) ** 2))
    assert max(risks) < 1.25 * min(risks)


if __name__ == "__main__":
    for name, scenario in SCENARIOS.items():
        peer = ridge if scenario.dense else lambda: LassoCV(eps=0.01)
        print(f"{name:40}", *(f"{value:6.3f}" for value in measure(scenario, 20, peer)))
