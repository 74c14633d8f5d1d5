"""Cases for speed.py. Each group yields (name, our call, {peer: its call}), timed at once."""

# ruff: noqa: B023  (a case's lambdas are called before its loop moves on)

import tracemalloc

import cvxpy as cp
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
from scipy import stats
from scipy.optimize import lsq_linear
from sklearn.linear_model import LassoCV, Ridge, RidgeCV
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import transfer_cvx as tc
from transfer_cvx import Moments, Rows, TransferRegressor


def problem(n_source, n_target, d, shift=0.3):
    """Features with unlike means and units, so that the pass has to centre some of them."""
    rng = np.random.default_rng(d)
    X = rng.standard_normal((n_source + n_target, d))
    domain = np.repeat([1, -1], [n_source, n_target])
    y = X @ rng.normal(size=d) + rng.normal(size=len(X))
    y[n_source:] += X[n_source:] @ rng.normal(size=d) * np.sqrt(shift / d)
    X += rng.normal(size=d) * 10
    X *= rng.lognormal(size=d)
    return X, y, domain


def fit(*data, **options):
    return lambda: TransferRegressor(**options).fit(*data)


def extra_memory(call, nbytes):
    def note():
        tracemalloc.start()
        call()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return f"extra memory {peak / nbytes:.1%} of X"

    return note


def by_hand(source, target):
    """Algorithm 2 in cvxpy with ECOS: the feasibility program, then constrained least squares."""
    w, errors, radii = cp.Variable(len(source.mean)), [], []
    for moments in (source, target):
        mean, n, p = np.append(1, moments.mean), moments.count, len(moments.mean)
        products = np.outer(mean, mean) + np.pad(moments.scatter / n, (1, 0))
        root = np.linalg.cholesky(products).T
        errors.append(root[:-1, :-1] @ w - root[:-1, -1])
        radii.append(root[-1, -1] * np.sqrt(p / (n - p) * stats.f.ppf(0.95, p, n - p)))
    both = [cp.norm(error) <= radius for error, radius in zip(errors, radii, strict=True)]
    feasibility = cp.Problem(cp.Minimize(0), both)
    feasibility.solve("ECOS")
    if feasibility.status == cp.OPTIMAL:
        pooled = cp.hstack([errors[0] * source.count**0.5, errors[1] * target.count**0.5])
        cp.Problem(cp.Minimize(cp.norm(pooled)), both).solve("ECOS")
    else:
        inner = [cp.norm(errors[1]) <= radii[1] / np.sqrt(26)]
        cp.Problem(cp.Minimize(cp.norm(errors[0])), inner).solve("ECOS")
    return w.value


def solver():
    """Algorithm 2 from moments"""
    for d in (7, 30, 90, 500):
        for case, shift in {"sets meet": 0.0, "sets apart": 9.0}.items():
            X, y, domain = problem(40 * d, 4 * d, d, shift)
            X = (X - X.mean(0)) / X.std(0)
            pair = [Moments.from_arrays(X[domain == k], y[domain == k]) for k in (1, -1)]
            model = TransferRegressor("strong", calibration="gaussian")
            peer = {"cvxpy with ECOS": lambda: by_hand(*pair)}
            yield f"{d} features, {case}", lambda: model.fit_moments(*pair), peer


def rows():
    """A default fit, by size"""
    sizes = [(2440, 60, 17), (200_000, 500, 10), (5_000_000, 500, 10), (1_000_000, 500, 50)]
    for n, own, d in [*sizes, (300_000, 500, 130), (1_000_000, 500, 150), (20_000, 1350, 900)]:
        X, y, _ = data = problem(n, own, d)
        peers = {"Ridge": lambda: Ridge().fit(X, y), "bare X'X": lambda: X.T @ X}
        if n <= 200_000:
            peers["RidgeCV"] = lambda: RidgeCV().fit(X, y)
        notes = [extra_memory(fit(*data), X.nbytes)] if X.nbytes > 2e8 and d < 1000 else []
        yield f"{n:,} x {d}", fit(*data), peers, *notes


def layouts():
    """A default fit on 1,000,000 x 50, by container"""
    X, y, domain = problem(1_000_000, 500, 50)
    rng = np.random.default_rng(0)
    cases = {
        "Fortran order": lambda: (np.asfortranarray(X), y, domain),
        "float32": lambda: (X.astype(np.float32), y, domain),
        "pandas": lambda: (pd.DataFrame(X), y, domain),
        "Polars": lambda: (pl.DataFrame(X), y, domain),
        "target interleaved": lambda: (X, y, rng.permutation(domain)),
        "5 sources interleaved": lambda: (X, y, domain * rng.integers(1, 6, len(y))),
        "weighted": lambda: (X, y, domain, rng.random(len(y))),
        "sparse, 500 dummies": lambda: (
            OneHotEncoder().fit_transform(rng.integers(0, 50, (len(y), 10))), y, domain
        ),
    }  # fmt: skip
    for case, make in cases.items():
        data = make()
        peer = {"Ridge": lambda: Ridge().fit(*data[:2], *data[3:])}
        size = np.prod(data[0].shape) * (4 if case == "float32" else 8)
        yield case, fit(*data), peer, extra_memory(fit(*data), size)


def features():
    """Other features of the regressor"""
    X, y, domain = problem(100_000, 60, 20)
    ridge, model = Ridge().fit(X, y), TransferRegressor().fit(X, y, domain)
    pooled = {"Ridge": lambda: Ridge().fit(X, y)}
    yield "50 sources, 100,000 x 20", fit(X, y, domain * (np.arange(len(y)) // 2002 + 1)), pooled
    design = np.c_[np.ones(len(y)), X]
    bounded = {"SciPy lsq_linear": lambda: lsq_linear(design, y, ([-np.inf] + [0] * 20, np.inf))}
    yield "bounds, 100,000 x 20", fit(X, y, domain, bounds=(0, None)), bounded
    for n in (10, 100_000):
        peer = {"Ridge.predict": lambda: ridge.predict(X[:n])}
        yield f"predict, {n:,} rows", lambda: model.predict(X[:n]), peer
        yield f"predict_interval, {n:,} rows", lambda: model.predict_interval(X[:n]), peer

    for d in (20, 100):
        X, y, domain = problem(100_000, 10_000, d)
        source = Rows(X[:100_000], y[:100_000])
        targets = {k: Rows(X[100_000 + k :: 200], y[100_000 + k :: 200]) for k in range(200)}
        peer = {"separate fits": lambda: [model.fit_moments(source, t) for t in targets.values()]}
        yield f"200 targets, source 100,000 x {d}", lambda: model.fit_targets(source, targets), peer

    X, y, _ = problem(2_000_000, 0, 50)
    whole = {"from_arrays": lambda: Moments.from_arrays(X, y)}
    batches = list(zip(np.split(X, 20), np.split(y, 20), strict=True))
    yield "from_batches, 2,000,000 x 50", lambda: Moments.from_batches(batches), whole
    chunked = da.from_array(X, (100_000, -1), name=False), da.from_array(y, 100_000, name=False)
    yield "from_dask, the same, on threads", lambda: Moments.from_dask(*chunked), whole

    rng = np.random.default_rng(0)
    for n, d in [(1000, 500), (1000, 20_000)]:
        X = rng.standard_normal((n, d))
        y = X[:, :8].sum(axis=1) / 2 + rng.normal(size=n)
        domain = np.repeat([1, 2, 3, -1], [300, 300, 300, 100])
        peer = {"LassoCV, pooled and then on residuals": lambda: two_lassos(X, y, domain < 0)}
        yield f"wide, {n:,} x {d:,}", fit(X, y, domain), peer


def two_lassos(X, y, target):
    residuals = y - LassoCV(alphas=20, eps=0.03).fit(X, y).predict(X)
    LassoCV(alphas=20, eps=0.03).fit(X[target], residuals[target])


def finite():
    """Finite classes"""
    rng = np.random.default_rng(0)
    for n in (100, 10_000):
        losses = rng.random((2, n, n), dtype=np.float32) < 0.3
        peer = {"least mean loss": lambda: losses.mean(axis=1).argmin(axis=1)}
        yield f"{n:,} candidates on {n:,} rows", lambda: tc.select_from_losses(*losses), peer
    for n in (2000, 1_000_000):
        X, y, domain = problem(n, 500, 20)
        labels, classifier = y > 0, tc.TransferClassifier()
        peer = {"depth-1 tree": lambda: DecisionTreeClassifier(max_depth=1).fit(X, labels)}
        yield f"stumps, {n:,} x 20", lambda: classifier.fit(X, labels, domain), peer
        subsets, peer = tc.SubsetTransferRegressor(), {"one Ridge": lambda: Ridge().fit(X, y)}
        yield f"21 subsets, {n:,} x 20", lambda: subsets.fit(X, y, domain), peer


GROUPS = {group.__name__: group for group in (solver, rows, layouts, features, finite)}
