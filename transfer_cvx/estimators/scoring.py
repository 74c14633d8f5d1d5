"""The checks of what a fitted estimator is asked to predict or score."""

from typing import Any

from transfer_cvx.data.arguments import check_column_labels, check_rows


def check_new_rows(estimator: Any, X: Any) -> None:
    """`fit` leaves `_column_labels`; a model that was loaded or fitted from moments has none."""
    check_rows(X)
    check_column_labels(X, getattr(estimator, "_column_labels", ()))


class CheckedScore:
    """Goes before `RegressorMixin` or `ClassifierMixin` among the bases."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² for a regressor, and accuracy for a classifier."""
        check_rows(X, y, sample_weight=sample_weight)
        return float(super().score(X, y, sample_weight))  # type: ignore[misc]
