"""Simulated sites whose levels, slopes and noise vary in known ways."""

from typing import NamedTuple

import numpy as np


class Panel(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    site: np.ndarray
    levels: np.ndarray
    slopes: np.ndarray

    @property
    def data(self):
        return self[:3]

    def rows(self, index):
        return self._replace(X=self.X[index], y=self.y[index], site=self.site[index])

    def for_target(self, site=0):
        """The rows, labelled with this site as the target."""
        return self.X, self.y, np.where(self.site == site, -1, self.site + 1)

    def expected(self):
        return self.levels[self.site] + np.sum(self.X * self.slopes[self.site], axis=1)


def panel(seed=0, sites=20, rows=20, d=3, level=1.0, spread=0.3, noise=1.0):
    """Gaussian features. `level`, `spread` (of the slopes) and `noise` are standard deviations."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sites), rows)
    slopes = rng.normal(size=d) + spread * rng.normal(size=(sites, d))
    X, errors = rng.normal(size=(len(site), d)), rng.normal(size=len(site))
    data = Panel(X, None, site, level * rng.normal(size=sites), slopes)
    return data._replace(y=data.expected() + np.broadcast_to(noise, sites)[site] * errors)


def stores(seed, sources, rows=40, own_rows=6):
    """Sales fall by 2 with the price in every store, but dearer stores sell more."""
    rng = np.random.default_rng(seed)
    site = np.repeat(np.arange(sources + 1), [own_rows] + [rows] * sources)
    prices = np.append(rng.uniform(-2, 2), np.linspace(-3, 3, sources))
    X = rng.normal(size=(len(site), 2)) / 2 + np.outer(prices[site], [1, 0])
    data = Panel(X, None, site, 4 * prices, np.tile([-2.0, 1.0], (sources + 1, 1)))
    return data._replace(y=data.expected() + rng.normal(size=len(site)))
