"""What the estimators for one target share, whatever the family."""

from dataclasses import fields, replace
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from transfer_cvx._typing import Array
from transfer_cvx.data.domains import Domains
from transfer_cvx.data.encoding import terms_of
from transfer_cvx.estimators.base import LinearEstimator
from transfer_cvx.estimators.frames import Input
from transfer_cvx.linear import pipeline
from transfer_cvx.linear.certificate import Certificate
from transfer_cvx.linear.fit import Fit
from transfer_cvx.linear.settings import Settings


class OneTarget(LinearEstimator):
    """Runs the pipeline with the estimator's arguments, and shows its `Fit`."""

    _family: ClassVar[str] = "gaussian"

    def coef_interval(self, level: float = 0.95) -> Array:
        """Lower and upper limits, of shape (d, 2), that allow for the source being wrong."""
        check_is_fitted(self)
        return self.result_.coef_interval(level)

    def summary(self) -> str:
        """The certificate in plain words."""
        check_is_fitted(self)
        return self._summary(self.certificate_)

    @property
    def certificate_(self) -> Certificate:
        return self.result_.certificate

    @property
    def intersects_(self) -> bool | None:
        if self.result_.target_set is None:
            return None
        return any(source.meets for source in self.certificate_.sources)

    def _fit(self, given: Input) -> None:
        domains = Domains.split(self._sample(given), given.labels["sample_domain"], self.target)
        result = pipeline.fit(domains, self._settings(domains, given))
        self._store(replace(result, encoding=given.encoding))

    def _settings(self, domains: Domains, given: Input | None = None) -> Settings:
        bounds = self.bounds
        if bounds is not None:
            from transfer_cvx.tables.bounds import by_position

            terms = terms_of(domains.feature_names, given.encoding if given else None)
            bounds = by_position(bounds, terms, given.left_out if given else {})
        given_here = {f.name: vars(self)[f.name] for f in fields(Settings) if f.name in vars(self)}
        return Settings(**given_here | dict[str, Any](bounds=bounds, family=self._family))

    def _store(self, result: Fit) -> Self:
        self.coef_, self.intercept_ = result.coef, result.intercept
        return self._keep(result, len(result.coef))
