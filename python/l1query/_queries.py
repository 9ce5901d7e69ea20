"""The query calls, each written once for `Index` and `ShardedIndex`."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import Floats, Label, Labels, as_labels, as_mask, check_paired, sample_labels
from ._core import Question
from ._executor import Executor, Request
from ._progress import Progress
from ._results import Explanation, Hits, Recognition

Method: TypeAlias = Literal["exact", "cauchy"]


class Searchable:
    """Labelled linear subspaces that can be searched by ℓ¹ distance, wherever they are.

    The query calls share these arguments. A query is flat or has the index's `shape`, and a leading
    axis makes a batch. `mask` is true where a coordinate counts: one for the batch, or one per query.
    `among` lists the labels to search. `threads` defaults to every core. `progress` is True for a bar,
    or a callable that gets (done, total).
    """

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def __len__(self) -> int:
        return len(self._executor.catalog())

    def __contains__(self, label: object) -> bool:
        return label in self._executor.catalog()

    @property
    def labels(self) -> NDArray[Any]:
        """The labels, in the order they were added."""
        return self._executor.catalog().labels

    @property
    def ranks(self) -> NDArray[np.int64]:
        """The rank of each subspace."""
        return self._executor.catalog().ranks

    @property
    def shape(self) -> tuple[int, ...] | None:
        """The shape of one sample, or None until the first is added."""
        shape = self._executor.catalog(fresh=False).shape
        return None if shape is None else tuple(shape)

    @property
    def threshold(self) -> float:
        """The least gap that `recognize` counts as known. Set it, or let `calibrate` choose."""
        return _core.threshold(self._executor.notes["threshold"], self.shape)

    @threshold.setter
    def threshold(self, threshold: float) -> None:
        self._executor.notes["threshold"] = _core.threshold(float(threshold), None)

    @property
    def calibrated(self) -> bool:
        """Whether `threshold` has been set, and so is not the default."""
        return self._executor.notes["threshold"] is not None

    @property
    def scaled(self) -> bool:
        """Whether the gallery's images were scaled to `shape`. The command then scales queries of any proportions."""
        return self._executor.notes["scaled"]

    @scaled.setter
    def scaled(self, scaled: bool) -> None:
        self._executor.notes["scaled"] = bool(scaled)

    @property
    def storage(self) -> dict[str, Any]:
        """How it is stored, as plain data: the `dtype`, `bytes` and `sketch` of one index, or its `shards`."""
        return self._executor.storage()

    def basis(self, label: Label) -> NDArray[np.floating[Any]]:
        """A copy of the subspace's orthonormal basis, (rank, *shape)."""
        return self._executor.basis(label)

    def search(
        self,
        queries: ArrayLike,
        k: int = 1,
        *,
        method: Method = "exact",
        candidates: int | None = None,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Hits:
        """The `k` nearest subspaces and their true distances.

        "exact" gives the exhaustive scan's answer. With "cauchy", each trial of the sketch nominates its
        `max(candidates, k)` best, and only those are ranked.
        """
        request = self._request("queries", queries, mask, among, threads, progress)
        return Hits.from_core(**self._executor.ask(Question.search(k, method, candidates), request))

    def nearest(
        self,
        queries: ArrayLike,
        *,
        method: Method = "exact",
        candidates: int | None = None,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Any:
        """The label that `search` would put first, or an array of them. It skips the distance where it can."""
        request = self._request("queries", queries, mask, among, threads, progress)
        return _unwrapped(self._executor.ask(Question.winner(method, candidates), request))

    def distances(
        self,
        queries: ArrayLike,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Floats:
        """The exhaustive scan: (n,) or (Q, n) distances, in the order of `labels`, or of `among` if given."""
        request = self._request("queries", queries, mask, among, threads, progress)
        return np.asarray(self._executor.ask(Question.SCAN, request))

    def within(
        self,
        query: ArrayLike,
        radius: float,
        *,
        mask: ArrayLike | None = None,
        among: Labels | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Hits:
        """Every subspace at most `radius` from one query, nearest first."""
        request = self._request("query", query, mask, among, threads, progress)
        return Hits.from_core(**self._executor.ask(Question.within(radius), request))

    def explain(self, query: ArrayLike, label: Label, *, mask: ArrayLike | None = None) -> Explanation:
        """Split one query into its nearest point in the subspace `label`, and the error."""
        request = self._request("query", query, mask, [label], 1, None)
        fit = self._executor.ask(Question.EXPLAIN, request)
        reconstruction = fit["reconstruction"].reshape(request.queries.shape)
        residual = np.asarray(request.queries, np.float64) - reconstruction
        return Explanation(as_labels(label)[0], fit["distance"], fit["coef"], reconstruction, residual)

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

        It is known if the closest label fits well enough and stands apart, which works from one label up.
        The result has that label and the `k - 1` runners-up. `mask` hides more, before the search
        for an occlusion. Flat vectors have no neighbourhoods, so nothing is hidden in them.
        """
        request = self._request("images", images, mask, among, threads, progress)
        who = self._executor.ask(lambda: Question.recognize(k, self.threshold), request)
        hits, masks = Hits.from_core(**who["hits"]), who["masks"].reshape(request.queries.shape)
        firsts = map(_unwrapped, (hits.labels[..., 0], hits.distances[..., 0], who["gaps"], who["known"]))
        labels, distances, gaps, known = firsts
        runners_up = Hits(hits.labels[..., 1:], hits.distances[..., 1:], hits.stats)
        return Recognition(labels, distances, gaps, known, masks, runners_up, _unwrapped(who["misfits"]))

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
        That takes two labels, or three for flat vectors. With fewer than ten, it never lowers the default.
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

        def gaps(X: ArrayLike, y: Labels) -> Any:
            request = Request(self._executor.as_batch(X, "X"), None, None, threads, progress, sample_labels(X, y))
            return self._executor.ask(Question.STRANGERS, request)

        self.threshold = _core.calibrate(false_accept, lambda: [gap for X, y in batches for gap in gaps(X, y)])
        return self.threshold

    def _request(
        self,
        name: str,
        queries: Any,
        mask: ArrayLike | None,
        among: Labels | None,
        threads: int | None,
        progress: Progress,
    ) -> Request:
        if mask is not None:
            check_paired(queries, mask, (name, "mask"), broadcast=True)
        batch = queries if type(queries) is np.ndarray else self._executor.as_batch(queries, name)
        return Request(batch, as_mask(mask), None if among is None else as_labels(among), threads, progress)


def _unwrapped(values: NDArray[Any]) -> Any:
    """A scalar for one query, and the array for a batch."""
    return values.item() if values.ndim == 0 else values
