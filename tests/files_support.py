"""Small tables for the tests of files and commands."""

import numpy as np
import pandas as pd

from transfer_cvx.tables.features.columns import Roles
from transfer_cvx.tables.files.table import ReadOptions
from transfer_cvx.tables.reader import Reader


def houses(rows, seed, shift=0.0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "area": rng.uniform(20, 3000, rows).round(2),
            "slope": rng.normal(size=rows).round(4),
            "city": rng.choice(["bergen", "new york", "oslo"], rows, p=[0.2, 0.2, 0.6]),
        }
    )
    price = 0.01 * table.area - 2 * table.slope + 3 * (table.city == "bergen") + shift
    return table.assign(price=(price + rng.normal(size=rows)).round(2))


def outcomes(rows, seed):
    """`houses` with a yes or no, and a count over some years, in place of the price."""
    rng, table = np.random.default_rng([seed, 1]), houses(rows, seed).drop(columns="price")
    eta = table.area / 3000 - table.slope + (table.city == "bergen") - 1
    years = rng.uniform(0.5, 4, rows).round(2)
    sold = np.where(eta + rng.logistic(size=rows) > 0, "Yes", "No")
    return table.assign(sold=sold, years=years, visits=rng.poisson(years * np.exp(eta / 2)))


def sites(count, rows, seed=0):
    """`outcomes` at sites of different levels, with a cost, a rate, and successes out of trials."""
    rng, table = np.random.default_rng([seed, 2]), outcomes(count * rows, seed)
    site = np.arange(len(table)) % count
    eta = np.linspace(-1, 1, count)[site] + table.area / 3000 - table.slope / 2
    sat, visits = rng.integers(1, 30, len(table)), rng.poisson(table.years * np.exp(eta))
    return table.assign(
        site=site,
        sold=np.where(eta + rng.logistic(size=len(table)) > 0, "Yes", "No"),
        visits=visits,
        rate=visits / table.years,
        sat=sat,
        passed=rng.binomial(sat, 1 / (1 + np.exp(-eta))),
        cost=np.exp(5 + eta + 0.3 * rng.normal(size=len(table))).round(2),
    )


def encoded(table):
    """The features of `houses`, made without the code under test."""
    cities = {f"city={city}": 1.0 * (table.city == city) for city in ("bergen", "new york")}
    return table[["area", "slope"]].assign(**cities)


def reader(y="price", options=None, **roles):
    return Reader(Roles(y, **roles), options or ReadOptions())


def write(table, path, **style):
    table.to_csv(path, **{"index": False} | style)
    return str(path)


def study_of(folder, source, target, **settings):
    paths = write(source, folder / "source.csv"), write(target, folder / "target.csv")
    return reader(**settings).separate(paths[:1], paths[1])


def names(study):
    return [term.name for term in study.encoding.terms]


def assert_same_moments(found, expected):
    found = found.with_columns(expected.feature_names, expected.n_features)
    assert found.count == expected.count
    np.testing.assert_allclose(found.mean, expected.mean, rtol=1e-10, atol=1e-12)
    scale = np.sqrt(np.outer(*[expected.scatter.diagonal() + 1e-12] * 2))
    np.testing.assert_allclose(found.scatter / scale, expected.scatter / scale, atol=1e-9)
