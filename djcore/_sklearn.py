"""scikit-learn's estimators whose arguments differ among the releases that we support."""

from typing import Any

from sklearn.linear_model import LogisticRegression


def logistic_regression(C: float = 1.0, **settings: Any) -> LogisticRegression:
    """scikit-learn 1.10 deprecates `C` for its inverse, `alpha`."""
    penalty = {"alpha": 1 / C} if "alpha" in LogisticRegression().get_params() else {"C": C}
    return LogisticRegression(**penalty, **settings)
