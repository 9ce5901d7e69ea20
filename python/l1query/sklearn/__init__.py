"""Estimators for scikit-learn. They need the `sklearn` extra."""

from .._errors import needs_extra

with needs_extra("sklearn", "scikit-learn"):
    from ._classifier import NearestSubspaceClassifier
    from ._regressor import QuantileRegressor

__all__ = ["NearestSubspaceClassifier", "QuantileRegressor"]
