"""Penalised quantile regression as a series of calls to `lad`."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn import linear_model
from sklearn.utils.validation import validate_data

from .._arrays import Floats
from .._core import Fit, lad
from ._weights import checked_weights

MOST_COLUMNS = 4096
"""Those of `lad`."""
MOST_SPARSE_ENTRIES = 500_000_000
"""The columns in use are made dense, and these take 4 GB."""
ROUNDING = 1e-12
"""A term within this share of the fitted values is their rounding."""
FIRST_FEATURES = 128
"""At most so many enter a penalised fit at first, and after that as many again as it has."""


class QuantileRegressor(linear_model.QuantileRegressor):  # type: ignore[misc]
    """scikit-learn's `QuantileRegressor` on the exact solver of `l1query.lad`.

    It minimises the weighted mean of the pinball loss, plus `alpha` times the ℓ¹ norm of `coef_`.

    Parameters
    ----------
    quantile : float, default=0.5
        Above 0 and below 1.
    alpha : float, default=1.0
        The penalty. As in scikit-learn the default is strong, and 0 is plain quantile regression.
    fit_intercept : bool, default=True
        The intercept has no penalty.
    solver, solver_options
        Accepted as in scikit-learn, and not used.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if `X` has names
    n_iter_ : int, the solver's steps and pivots

    Examples
    --------
    >>> model = QuantileRegressor(quantile=0.9, alpha=0).fit([[0], [0], [1], [1]], [0, 1, 2, 5])
    >>> model.predict([[2]]).round(6).tolist()
    [9.0]
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. `X` may be sparse. It raises `l1query.SolverError` rather than give an unproven fit."""
        self._validate_params()
        samples, targets = self._checked(X, y)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(targets))
        penalty = float(self.alpha) * (len(targets) if weights is None else float(weights.sum()))
        count, first, iterations = samples.shape[1], int(self.fit_intercept), 0

        # Under a penalty, a feature stays at zero until the dual shows that it would gain more than it costs.
        used = np.arange(0 if penalty else count)
        while True:
            fit, coef = self._fit_features(samples, targets, weights, used, penalty)
            iterations += fit.iterations
            if len(used) == count:
                break
            gains = np.abs(samples.T @ fit.dual[: len(targets)])
            gains[used] = 0
            wanted, room = np.flatnonzero(gains > 2 * penalty), max(len(used), FIRST_FEATURES)
            if not len(wanted):
                break
            if count - len(used) <= min(room, 3 * len(wanted)):
                used = np.arange(count)
            else:
                used = np.sort(np.concatenate([used, wanted[np.argsort(-gains[wanted], kind="stable")[:room]]]))

        self.coef_ = np.zeros(count)
        self.coef_[used] = coef[first:]
        self.intercept_, self.n_iter_ = coef[0] if first else 0.0, iterations
        return self

    def _checked(self, X: Any, y: Any) -> tuple[Any, NDArray[Any]]:
        # scikit-learn's checks take longer than a fit of a thousand rows, and would find nothing in such arrays.
        are_plain = all(type(values) is np.ndarray and values.dtype.kind in "iuf" for values in (X, y))
        if are_plain and X.ndim == 2 and X.size and y.shape == X.shape[:1] and _is_finite(X) and _is_finite(y):
            self.__dict__.pop("feature_names_in_", None)
            self.n_features_in_ = X.shape[1]
            return X, y
        samples, targets = validate_data(self, X, y, accept_sparse="csc", y_numeric=True)
        return samples, np.asarray(targets, np.float64)

    def _fit_features(
        self, samples: Any, targets: NDArray[Any], weights: Floats | None, used: NDArray[np.intp], penalty: float
    ) -> tuple[Fit, Floats]:
        """The fit on the `used` features, and its coefficients with exact zeros where the penalty holds one there."""
        rows, first = len(targets), int(self.fit_intercept)
        # Two rows of opposite sign cost the same on either side, whatever the quantile.
        shape = (rows + (2 * len(used) if penalty else 0), first + len(used))
        is_sparse = not isinstance(samples, np.ndarray)
        if shape[1] > MOST_COLUMNS or (is_sparse and math.prod(shape) > MOST_SPARSE_ENTRIES):
            raise ValueError(
                f"the fit needs {len(used):,} features of {rows:,} samples, but the limit is {MOST_COLUMNS - first:,} "
                f"features, and {MOST_SPARSE_ENTRIES:,} entries for sparse X once it is dense: raise alpha or use fewer"
            )
        A, chosen = np.empty(shape), samples if len(used) == samples.shape[1] else samples[:, used]
        A[:rows, :first], A[:rows, first:] = 1, chosen.toarray() if is_sparse else chosen
        if extra := shape[0] - rows:
            A[rows:] = 0
            np.fill_diagonal(A[rows:, first:], penalty)
            np.fill_diagonal(A[rows + len(used) :, first:], -penalty)
            targets = np.concatenate([targets, np.zeros(extra)])
            weights = None if weights is None else np.concatenate([weights, np.ones(extra)])
        fit = lad(A, targets, float(self.quantile), weights, threads=1)
        coef = fit.coef
        if extra:
            held = first + np.flatnonzero((fit.residuals[rows:].reshape(2, -1) == 0).any(axis=0))
            # The rows of a very weak penalty count as fitted whatever the coefficient is.
            if len(held):
                fitted = np.abs(targets[:rows] - fit.residuals[:rows]).mean()
                coef[held[np.abs(coef[held]) * np.abs(A[:rows, held]).mean(axis=0) <= ROUNDING * fitted]] = 0
        return fit, coef


def _is_finite(values: NDArray[Any]) -> bool:
    return values.dtype.kind != "f" or bool(np.isfinite(values).all())
