"""What rows show about their errors that sums of products cannot: dependence, and tails."""

from transfer_cvx.data.errors.discount import Discount, discount
from transfer_cvx.data.errors.profile import ErrorProfile
from transfer_cvx.data.errors.residuals import Residuals

__all__ = ["Discount", "ErrorProfile", "Residuals", "discount"]
