"""Choosing among fitted candidates, from their losses on source and target rows."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict, Unpack, get_args

import numpy as np
from numpy.typing import NDArray

from transfer_cvx._options import FiniteCalibration, LossName, Method, check_choice, check_tau
from transfer_cvx.data.arguments import check_rows
from transfer_cvx.data.labels import target_mask
from transfer_cvx.estimators.losses import LossFunction, loss_tables, model_losses
from transfer_cvx.finite.certificate import SelectionCertificate, certify_finite
from transfer_cvx.finite.sets import choose, excess_bound

HELD_OUT = "the rows are independent and no candidate was trained on them"


@dataclass(frozen=True, eq=False)
class Selection:
    """The chosen candidate and the evidence for it. `str()` gives the certificate's words.

    Attributes
    ----------
    index : int
        The chosen candidate's column, or its place in the list of models.
    source_set, target_set : ndarray of int
        The candidates that each domain's rows could not rule out.
    inner_target_set : ndarray of int, or None
        Where Algorithm 2 looks when those two sets are apart. None for the other methods.
    certificate : SelectionCertificate
    """

    index: int
    source_set: NDArray[np.intp]
    target_set: NDArray[np.intp]
    inner_target_set: NDArray[np.intp] | None
    certificate: SelectionCertificate

    @property
    def intersects(self) -> bool:
        """Whether `source_set` and `target_set` have a candidate in common."""
        return self.certificate.meets

    def __str__(self) -> str:
        return str(self.certificate)


class SelectionOptions(TypedDict, total=False):
    """The arguments that `select_from_models` passes to `select_from_losses`."""

    method: Method
    tau: float
    calibration: FiniteCalibration
    max_loss: float | None


def select_from_losses(
    source_losses: Any,
    target_losses: Any,
    method: Method = "auto",
    *,
    tau: float = 0.05,
    calibration: FiniteCalibration = "auto",
    max_loss: float | None = None,
) -> Selection:
    """Choose the candidate that suits the target, with help from the source.

    Parameters
    ----------
    source_losses, target_losses : array of shape (rows, candidates), or None
        Each candidate's loss, at least 0, on rows that it was not trained on. None means that
        the domain has no rows.
    method : {"auto", "weak", "strong"}
        "auto" weighs the source by how well it explains the target's rows, and stays in the
        target's confidence set. The others are the paper's Algorithms 1 and 2.
    tau : float
        The chance that each confidence set fails.
    calibration : {"auto", "adaptive", "root-n", "localized"}
        The sets: this library's, which are the tightest, or those of Proposition 3, 6 or 7.
    max_loss : float, optional
        The largest loss that is possible, which makes the sets hold at any sample size. Leave it
        out for 0-1 loss: losses that are all 0 or one other value are read as that. Any other
        loss without `max_loss` gets sets whose level holds as the rows grow in number.

    Returns
    -------
    Selection

    Examples
    --------
    Candidates 0 and 1 tie on the source, and only 1 also works on the target.

    >>> rng = np.random.default_rng(0)
    >>> source = rng.random((5000, 3)) < [0.1, 0.1, 0.2]
    >>> target = rng.random((100, 3)) < [0.5, 0.1, 0.1]
    >>> selection = select_from_losses(source, target)
    >>> selection.index, selection.source_set.tolist(), selection.target_set.tolist()
    (1, [0, 1], [1, 2])
    """
    check_choices(method, tau, calibration)
    source, target, kind = loss_tables(source_losses, target_losses, max_loss)
    if kind == "unbounded" and calibration in ("root-n", "localized"):
        raise ValueError(
            f"calibration={calibration!r} needs bounded losses; pass max_loss, the largest loss "
            'that is possible, or use calibration="auto".'
        )
    outcome = choose(source, target, kind, method, calibration, tau)
    index, bound, assumption = outcome.choice.hypothesis, None, HELD_OUT
    if kind != "unbounded" and target.rows:
        bound = target.scale * excess_bound(target, index, target.size - 1, tau)
        assumption = f"no loss can exceed {target.scale:g}, {HELD_OUT}"
    return Selection(
        index,
        np.flatnonzero(outcome.source.members),
        np.flatnonzero(outcome.target.members),
        None if outcome.inner is None else np.flatnonzero(outcome.inner.members),
        certify_finite(outcome, f"candidate {index}", method, calibration, tau, bound, assumption),
    )


def select_from_models(
    models: Sequence[Any],
    X: Any,
    y: Any,
    sample_domain: Any,
    *,
    target: Hashable | None = None,
    loss: LossName | LossFunction = "auto",
    **options: Unpack[SelectionOptions],
) -> Selection:
    """Choose among fitted models, by their losses on rows that none of them was trained on.

    Parameters
    ----------
    models : list of fitted estimators, or of functions of X
    X : array or data frame with n rows
        Passed to each model as it is.
    y : array of shape (n,)
    sample_domain : array of shape (n,)
        Each row's domain, as for `TransferRegressor`. Several sources are pooled.
    target : hashable, optional
        The label of the target's rows. By default, negative integers mark them.
    loss : {"auto", "zero-one", "squared", "absolute"} or callable
        "auto" is 0-1 loss for classifiers and squared loss for regressors. A callable takes
        `(y, prediction)` and returns one loss per row.
    **options
        `method`, `tau`, `calibration` and `max_loss`, as for `select_from_losses`.

    Returns
    -------
    Selection
        The chosen model is `models[selection.index]`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.linear_model import LinearRegression
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(400, 2))
    >>> y = X[:, 0] + rng.normal(size=400)
    >>> models = [model.fit(X[:100], y[:100]) for model in (DummyRegressor(), LinearRegression())]
    >>> select_from_models(models, X[100:], y[100:], [1] * 270 + [-1] * 30).index
    1
    """
    check_rows(X, y, sample_domain=sample_domain)
    losses = model_losses(models, X, y, loss)
    is_target = target_mask(sample_domain, len(losses), target)
    return select_from_losses(losses[~is_target], losses[is_target], **options)


def check_choices(
    method: str,
    tau: float,
    calibration: str,
    calibrations: tuple[str, ...] = get_args(FiniteCalibration),
) -> None:
    check_choice("method", method, get_args(Method))
    check_choice("calibration", calibration, calibrations)
    check_tau(tau)
