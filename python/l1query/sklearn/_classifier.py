"""The nearest subspace as a classifier."""

import math
import warnings
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from .._arrays import Floats, as_array
from .._batches import no_label, split_masked
from .._core import Question
from .._probability import Samples, calibrated
from .._queries import Method
from ._weights import checked_weights


class NearestSubspaceClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Give each sample the class whose linear subspace is nearest in ℓ¹ distance.

    NaN is a missing value. A sample with no more values than the rank fits every class, so it gets -1 or "",
    which is no class, with a warning. Its scores are NaN.

    Parameters
    ----------
    rank : int, default=9
        Singular vectors kept per class. It is lowered to one less than the number of features.
    robust : bool, default=False
        Repair gross errors in the samples first. Samples that have NaN, which is missing, are always repaired.
    probability : bool, default=True
        Calibrate `predict_proba` on held-out samples. Without it there is none, and `fit` is many times quicker.
    method : {"exact", "cauchy"}, default="exact"
        How `predict` searches. `decision_function` always gives the exact distances.
    dim, trials, candidates : int, default=100, 1 and 5
        The sketch's rows per trial, its trials, and the nominees of each, for "cauchy".
    image_shape : tuple of int, default=None
        The (height, width) that each row is a flattened image of. Results are the same without it, but slower.
        `X` may instead have the shape (n_samples, height, width).
    n_jobs : int, default=None
        Threads. None is 1 outside a `joblib.parallel_config`, and -1 is every core.
    random_state : int, RandomState or None, default=0
        Seeds the sketch.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    index_ : l1query.Index, whose labels are positions in `classes_`
    rank_ : int, the rank after any lowering
    calibration_ : what `predict_proba` was fitted to

    Examples
    --------
    >>> X = [[1, 1, 1, 1], [2, 2, 2, 2], [1, 2, 3, 4], [2, 4, 6, 8]]
    >>> model = NearestSubspaceClassifier(rank=1).fit(X, ["flat", "flat", "ramp", "ramp"])
    >>> model.predict([[0, 6, 9, 12]]).tolist()
    ['ramp']
    """

    def __init__(
        self,
        rank: int = 9,
        *,
        robust: bool = False,
        probability: bool = True,
        method: Method = "exact",
        dim: int = 100,
        trials: int = 1,
        candidates: int = 5,
        image_shape: tuple[int, ...] | None = None,
        n_jobs: int | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.rank = rank
        self.robust = robust
        self.probability = probability
        self.method = method
        self.dim = dim
        self.trials = trials
        self.candidates = candidates
        self.image_shape = image_shape
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Make one subspace per class. A sample of weight 2 counts as two copies, and one of weight 0 not at all."""
        # This refuses an unknown method now, not at the first prediction.
        Question.winner(self.method, None)
        if not isinstance(self.rank, int | np.integer) or self.rank < 1:
            raise ValueError(f"rank must be a whole number of at least 1, not {self.rank!r}")
        flat, own_shape = _flattened(X)
        samples, targets = validate_data(
            self, flat, y, dtype="numeric", ensure_min_features=2, ensure_all_finite="allow-nan"
        )
        check_classification_targets(targets)
        given = () if self.image_shape is None else tuple(np.ravel(self.image_shape).tolist())
        shape = given or tuple(own_shape or samples.shape[1:])
        if math.prod(shape) != samples.shape[1] or own_shape not in (None, shape):
            raise ValueError(f"image_shape is {shape}, but a sample of X has shape {own_shape or samples.shape[1:]}")
        weights = None if sample_weight is None else checked_weights(sample_weight, len(samples))
        if weights is not None:
            samples, targets, weights = (values[weights > 0] for values in (samples, targets, weights))
        classes, positions = np.unique(targets, return_inverse=True)
        rank, threads = min(self.rank, samples.shape[1] - 1), effective_n_jobs(self.n_jobs)
        robust = self.robust or bool(samples.dtype.kind == "f" and np.isnan(samples).any())
        given_samples = Samples(samples.reshape(-1, *shape), positions, weights)
        distinct = given_samples.distinct() if robust or self.probability else given_samples
        index = (distinct if robust else given_samples).subspaces(rank, robust, threads)
        if self.probability:
            self.calibration_ = calibrated(distinct, rank, robust, threads)
        if self.method == "cauchy":
            seed = self.random_state
            if not isinstance(seed, int | np.integer):
                seed = check_random_state(seed).randint(2**31 - 1)
            index.build_sketch(self.dim, self.trials, int(seed), candidates=self.candidates, threads=threads)
        self.classes_, self.rank_, self.index_ = classes, rank, index
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """The class of each sample's nearest subspace."""
        samples, threads = self._checked(X), effective_n_jobs(self.n_jobs)
        # The sketch takes no mask.
        method: Method = self.method if type(samples) is np.ndarray else "exact"
        nearest = self.index_.nearest(samples, method=method, threads=threads)
        if type(nearest) is np.ndarray:
            return np.asarray(self.classes_[nearest])
        # scikit-learn's metrics cannot take a masked array.
        nothing, unanswered = no_label(self.classes_, self.classes_.tolist()), np.flatnonzero(nearest.mask)
        warnings.warn(
            f"{len(unanswered)} of the samples, first X[{unanswered[0]}], have too few values that are not NaN to be "
            f"classified. They get {nothing!r}, which is no class",
            stacklevel=2,
        )
        return np.asarray(np.append(self.classes_, nothing)[nearest.filled(-1)])

    def decision_function(self, X: ArrayLike) -> Floats:
        """Minus the distance to each class, or for two classes the first distance minus the second."""
        samples = self._checked(X)
        distances = np.atleast_2d(self.index_.distances(samples, threads=effective_n_jobs(self.n_jobs)))
        return distances[:, 0] - distances[:, 1] if len(self.classes_) == 2 else -distances

    @available_if(lambda self: self.probability)  # type: ignore[untyped-decorator]
    def predict_proba(self, X: ArrayLike) -> Floats:
        """Each class's probability, given that the sample belongs to one of them. It takes the exact distances."""
        samples, threads = self._checked(X), effective_n_jobs(self.n_jobs)
        check_is_fitted(self, "calibration_")
        distances = self.index_.distances(samples, threads=threads)
        return self.calibration_.probabilities(self.index_, samples, distances, threads)

    def _checked(self, X: ArrayLike) -> Any:
        """`X` as rows, masked where it is NaN."""
        samples = self._as_rows(X)
        if samples.dtype.kind != "f" or not np.isnan(samples.min()):
            return samples
        return np.ma.MaskedArray(samples, np.isnan(samples))

    def _as_rows(self, X: ArrayLike) -> Any:
        # scikit-learn's checks take longer than a search, and the index makes the same ones on a plain array.
        plain = isinstance(X, np.ndarray) and type(X) is np.ndarray and X.dtype.kind in "uif" and X.size > 0
        fitted_on_array = hasattr(self, "index_") and not hasattr(self, "feature_names_in_")
        if plain and fitted_on_array and np.shape(X)[1:] == (self.n_features_in_,):
            return X
        check_is_fitted(self)
        flat, shape = _flattened(X)
        if shape is not None and shape != self.index_.shape:
            raise ValueError(f"a sample of X has shape {shape}, but the classifier was fitted on {self.index_.shape}")
        return validate_data(self, flat, reset=False, dtype="numeric", ensure_all_finite=False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        # Subspaces pass through the origin, so they cannot part the blobs that scikit-learn's checks use.
        tags.classifier_tags.poor_score = True
        tags.input_tags.allow_nan = True
        tags.input_tags.three_d_array = True
        return tags


def _flattened(X: Any) -> tuple[Any, tuple[int, ...] | None]:
    """`X` with one row per sample, and the shape that a sample had if it had several axes."""
    values, kept = split_masked(X)
    X = values if kept is None else np.where(kept, values, np.float32(np.nan))
    if isinstance(X, list | tuple) and X and np.ndim(X[0]) > 1:
        X = as_array(X, "X")
    if getattr(X, "ndim", 2) <= 2:
        return X, None
    return X.reshape(len(X), math.prod(X.shape[1:])), X.shape[1:]
