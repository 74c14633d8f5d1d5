"""The scikit-learn face of transfer over a finite class of classifiers."""

import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from transfer_cvx._options import FiniteCalibration, Method
from transfer_cvx.data.arguments import check_column_labels, check_rows
from transfer_cvx.data.containers import as_dense
from transfer_cvx.data.frames import named_column
from transfer_cvx.data.labels import target_mask
from transfer_cvx.estimators.frames import FrameMixin, Input
from transfer_cvx.estimators.losses import predictions
from transfer_cvx.estimators.selection import SelectionOptions, check_choices, select_from_models
from transfer_cvx.finite.certificate import certify_finite
from transfer_cvx.finite.sets import choose, excess_bound
from transfer_cvx.finite.stumps import Stump, Stumps


class TransferClassifier(FrameMixin, ClassifierMixin, BaseEstimator):
    """The decision stump, or the given candidate, that suits the target, with the source's help.

    Parameters
    ----------
    candidates : list of fitted classifiers or of functions of X, optional
        They must not have been trained on the rows given to `fit`, and stay fitted when this
        estimator is cloned. By default the class is every threshold on every feature, in either
        direction, for two classes.
    method : {"auto", "weak", "strong"}
        "auto" weighs the source by how well it explains the target's rows, and stays in the
        target's confidence set. The others are the paper's Algorithms 1 and 2.
    tau : float
        The chance that each confidence set fails.
    calibration : {"auto", "adaptive", "root-n", "localized"}
        The sets: this library's, which are the tightest, or those of Proposition 3, 6 or 7.
    target : hashable, optional
        The label in `sample_domain` of the target's rows. By default, negative integers.

    Attributes
    ----------
    classes_ : ndarray
    estimator_ : Stump, or one of `candidates`
        A stump has a `feature` and a `threshold`, and answers True for `classes_[1]`.
    index_ : int or None
        The place of `estimator_` in `candidates`.
    intersects_ : bool
        Whether the source's confidence set met the target's.
    certificate_ : SelectionCertificate

    Examples
    --------
    Feature 1 is a copy of feature 0 in the source, and noise in the target.

    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2050, 2))
    >>> X[:2000, 1] = X[:2000, 0]
    >>> y = np.where(X[:, 0] > 0, "yes", "no")
    >>> model = TransferClassifier().fit(X, y, sample_domain=[1] * 2000 + [-1] * 50)
    >>> model.estimator_.feature, model.predict([[1.0, -1.0]]).tolist()
    (0, ['yes'])
    """

    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012

    def __init__(
        self,
        candidates: Sequence[Any] | None = None,
        *,
        method: Method = "auto",
        tau: float = 0.05,
        calibration: FiniteCalibration = "auto",
        target: Hashable | None = None,
    ) -> None:
        self.candidates = candidates
        self.method = method
        self.tau = tau
        self.calibration = calibration
        self.target = target

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Choose from rows `X` and labels `y`; `sample_domain` says which are the target's."""
        check_choices(self.method, self.tau, self.calibration)
        if self.candidates is None:
            return self._fit_input(self._fit, X, y, sample_domain=sample_domain)
        # Candidates may be pipelines that read names or text, so they get X as it came.
        labels = {"sample_domain": named_column(X, "sample_domain", sample_domain)}
        check_rows(X, y, **labels)
        return self._fit_to(self._fit, Input(X, y, labels))

    def predict(self, X: Any) -> NDArray[Any]:
        """The chosen rule's label for each row of `X`."""
        check_is_fitted(self, "certificate_")
        if self.index_ is not None:
            check_column_labels(X, self._column_labels)
            X = validate_data(self, X, reset=False, skip_check_array=True)
            return predictions(self.estimator_, X).ravel()
        X = self._features(X, partial(validate_data, self, reset=False))
        return self._label(self.estimator_(as_dense(X)))

    def summary(self) -> str:
        """The certificate in plain words."""
        check_is_fitted(self, "certificate_")
        return self._summary(self.certificate_)

    def __sklearn_clone__(self) -> Self:
        twin: Self = super().__sklearn_clone__()
        twin.candidates = self.candidates  # cloning them would discard what they learnt
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.candidates is not None
        return tags

    def _fit(self, given: Input) -> None:
        X, sample_domain = given.X, given.labels["sample_domain"]
        X = as_dense(X) if given.encoding else X
        X, y = validate_data(self, X, given.y, skip_check_array=self.candidates is not None)
        check_classification_targets(y)
        if given.encoding:
            self._store_columns(given.encoding.names, X.shape[1])
        if self.candidates is None:
            self._fit_stumps(X, y, target_mask(sample_domain, len(y), self.target))
        else:
            self._fit_candidates(self.candidates, X, y, sample_domain)
        self.intersects_ = self.certificate_.meets

    def _fit_candidates(self, models: Sequence[Any], X: Any, y: Any, sample_domain: Any) -> None:
        options = SelectionOptions(method=self.method, tau=self.tau, calibration=self.calibration)
        selection = select_from_models(
            models, X, y, sample_domain, target=self.target, loss="zero-one", **options
        )
        self.index_: int | None = selection.index
        self.estimator_: Any = models[selection.index]
        self.classes_ = np.union1d(y, getattr(self.estimator_, "classes_", y))
        self.certificate_ = selection.certificate

    def _fit_stumps(self, X: Any, y: NDArray[Any], is_target: NDArray[np.bool_]) -> None:
        classes = np.unique(y)
        if len(classes) > 2:
            raise ValueError(
                f"Only binary classification is supported by stumps, and y has {len(classes)} "
                "classes. Pass candidates=[...], a list of fitted classifiers, to handle more."
            )
        stumps = Stumps.of(X, y == classes[-1], is_target)
        settings = self.method, self.calibration, self.tau
        outcome = choose(stumps.source, stumps.target, "zero-one", *settings, stumps.narrowness)
        index = outcome.choice.hypothesis
        tests, slack = stumps.population_allowance(self.tau / 2)
        bound = excess_bound(stumps.target, index, tests, self.tau / 2, slack)
        self.classes_, self.index_, self.estimator_ = classes, None, stumps[index]
        self.certificate_ = certify_finite(
            outcome,
            self._describe(self.estimator_),
            self.method,
            self.calibration,
            self.tau,
            bound,
            "the rows are independent",
        )

    def _label(self, answers: Any) -> NDArray[Any]:
        return self.classes_[[0, -1]][np.asarray(answers, dtype=np.intp)]

    def _describe(self, stump: Stump) -> str:
        above, below = self._label([stump.above, not stump.above]).tolist()
        if stump.threshold == -math.inf:
            return f"always {above!r}"
        names = getattr(self, "feature_names_in_", None)
        name = f"feature {stump.feature}" if names is None else names[stump.feature]
        return f"{above!r} if {name} > {stump.threshold:.6g}, else {below!r}"
