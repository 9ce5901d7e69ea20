"""Recognition and its calibration, the same for one index as for a sharded one."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import Floats, Labels, as_array, as_labels, as_mask, check_paired, labels_for, read_pictures
from ._errors import UnknownLabelError
from ._progress import Progress, part_of, reporter
from ._request import Request
from ._results import Hits, Recognition

_T = TypeVar("_T")

# Calibration holds the masks of this many values at a time.
_CALIBRATION_VALUES = 1 << 25


class Recognizer(ABC):
    """`recognize` and `calibrate`, on top of a mask finder and an exact search."""

    _core: _core.Index

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __contains__(self, label: object) -> bool: ...

    @abstractmethod
    def _attempt(self, work: Callable[[Self], _T]) -> _T:
        """`work` on the gallery as it is now, which later changes do not reach."""

    @abstractmethod
    def _find_masks(self, request: Request) -> NDArray[np.bool_]:
        """For each image, a flat mask that is true where nothing covers it."""

    @abstractmethod
    def _find(self, request: Request, k: int) -> Hits:
        """The exact search."""

    def _as_batch(self, values: ArrayLike, name: str) -> Any:
        """`values` as something that has a shape and can be sliced."""
        return as_array(read_pictures(values, self.shape), name)

    def _request(
        self, queries: ArrayLike, mask: ArrayLike | None, among: Labels | None, threads: int | None, progress: Progress
    ) -> Request:
        if mask is not None:
            check_paired(queries, mask, ("queries", "mask"), broadcast=True)
        listed = None if among is None else as_labels(among)
        return Request(self._core, read_pictures(queries, self.shape), as_mask(mask), listed, threads, progress)

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of one sample, or None until the first is added."""
        shape = self._core.shape
        return None if shape is None else tuple(shape)

    @property
    def threshold(self) -> float:
        """The least gap that `recognize` counts as known. Set it, or let `calibrate` choose."""
        return self._core.threshold

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self._core.threshold = threshold

    @property
    def calibrated(self) -> bool:
        """Whether `threshold` has been set, and so is not the default."""
        return self._core.calibrated

    @property
    def scaled(self) -> bool:
        """Whether the gallery's images were scaled to `shape`. The command then scales queries of any proportions."""
        return self._core.scaled

    @scaled.setter
    def scaled(self, scaled: bool) -> None:
        self._core.scaled = scaled

    def recognize(
        self,
        images: ArrayLike,
        k: int = 2,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Recognition:
        """Name each image, leaving out whatever covers part of it, and say whether it is known or a stranger.

        The result has the closest label and the `k - 1` runners-up. `mask` hides more, before the search
        for an occlusion. Flat vectors have no neighbourhoods, so nothing is hidden in them.
        """
        if operator.index(k) < 1:
            raise ValueError(f"k must be at least 1, not {k}")
        check_paired(images, mask, ("images", "mask"), broadcast=True)
        batch, report = self._as_batch(images, "images"), reporter(progress)
        return self._attempt(lambda steady: steady._recognize(steady._request(batch, mask, among, threads, report), k))

    def _recognize(self, request: Request, k: int) -> Recognition:
        count = len(self) if request.among is None else len(set(request.among))
        if count < 2:
            holder = "the index" if request.among is None else "among"
            raise ValueError(
                f"recognize needs two subspaces, but {holder} has {count}: with no runner-up there is no gap "
                "to tell a stranger by. Add another label, or use search"
            )
        masks, hits = self._search_uncovered(request, max(k, 2))
        gaps = _gaps(hits.distances)
        # A tie names nobody, whatever the threshold. A black frame ties with everyone.
        fields: tuple[Any, ...] = (
            hits.labels[..., 0],
            hits.distances[..., 0],
            gaps,
            (gaps >= self.threshold) & (gaps > 1),
        )
        labels, distances, gaps, known = (field.item() if field.ndim == 0 else field for field in fields)
        runners_up = Hits(hits.labels[..., 1:k], hits.distances[..., 1:k], hits.stats)
        return Recognition(labels, distances, gaps, known, masks.reshape(np.shape(request.queries)), runners_up)

    def calibrate(
        self,
        X: ArrayLike,
        y: Labels,
        false_accept: float = 0.05,
        *,
        threads: int | None = None,
        progress: Progress = None,
    ) -> float:
        """Set and return the `threshold` that lets about a share `false_accept` of strangers count as known.

        `X` and `y` are samples of the gallery's own labels. Each plays a stranger, with its label left out.
        """
        return self.calibrate_batches([(X, y)], false_accept, threads=threads, progress=progress)

    def calibrate_batches(
        self,
        batches: Iterable[tuple[ArrayLike, Labels]],
        false_accept: float = 0.05,
        *,
        threads: int | None = None,
        progress: Progress = None,
    ) -> float:
        """`calibrate` on samples that come as (X, y) pairs, so that they need not all be in memory."""
        if not 0 <= false_accept < 1:
            raise ValueError(f"false_accept must be a share, at least 0 and below 1, not {false_accept}")
        measure = partial(Recognizer._stranger_gaps, threads=threads, progress=progress)
        gaps = [self._attempt(partial(measure, X=X, y=y if hasattr(y, "shape") else as_labels(y))) for X, y in batches]
        self.threshold = _threshold_for(np.concatenate(gaps), false_accept)
        return self.threshold

    def _stranger_gaps(self, X: ArrayLike, y: Labels, threads: int | None, progress: Progress) -> Floats:
        check_paired(X, y, ("X", "y"))
        samples, report = self._as_batch(X, "X"), reporter(progress)
        if len(self) < 3:
            raise ValueError(
                f"calibrate needs three labels, but the index has {len(self)}: "
                "with a sample's own label left out, a gap still takes two"
            )
        request = self._request(samples, None, None, threads, None)
        count, _ = request.lengths("X")
        if not count:
            raise ValueError(f"X must be a batch of samples, (N, *shape), but it has shape {samples.shape}")
        request = request._replace(leave_out=labels_for(count, y))
        for label in dict.fromkeys(request.leave_out or ()):
            if label not in self:
                raise UnknownLabelError(f"label {label!r} of y is not in the index")
        size = max(64, _CALIBRATION_VALUES // math.prod(samples.shape[1:]))
        gaps = []
        for start in range(0, count, size):
            stop = min(count, start + size)
            part = request.part(start, stop)._replace(progress=part_of(report, start, stop - start, count))
            gaps.append(_gaps(self._search_uncovered(part, 2)[1].distances))
        return np.concatenate(gaps)

    def _search_uncovered(self, request: Request, k: int) -> tuple[NDArray[np.bool_], Hits]:
        report, (count, _) = reporter(request.progress), request.lengths("images")
        total = 1 if count is None else count
        # Finding the masks is most of the work.
        finding = total * 3 // 4
        masks = self._find_masks(request._replace(progress=part_of(report, 0, finding, total)))
        searching = part_of(report, finding, total - finding, total)
        return masks, self._find(request._replace(mask=masks, progress=searching), k)


def _gaps(distances: Floats) -> Floats:
    """The second distance over the first, where 0/0 is 1 and x/0 is infinite."""
    first, second = distances[..., 0], distances[..., 1]
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(first == second, 1.0, second / first)


def _threshold_for(stranger_gaps: Floats, false_accept: float) -> float:
    """The least threshold that a new stranger passes with a chance of at most `false_accept`, if one is known."""
    # A new gap is equally likely to fall at any rank among these.
    passing = max(math.floor(false_accept * (len(stranger_gaps) + 1)) - 1, 0)
    return math.nextafter(float(np.sort(stranger_gaps)[-1 - passing]), math.inf)
