"""The query calls, each written once for `Index` and `ShardedIndex`."""

import math
from collections.abc import Iterable
from typing import Any, Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._arrays import Floats, Label, Labels, as_labels, as_mask, check_paired, sample_labels
from ._batches import Batch, joined_masks, leading_axes, split_masked
from ._core import Question
from ._executor import Asked, Executor, Request
from ._progress import Progress, part_of, reporter
from ._results import Explanation, Hits, Recognition

Method: TypeAlias = Literal["exact", "cauchy"]


class Searchable:
    """Labelled linear subspaces that can be searched by ℓ¹ distance, wherever they are.

    The query calls share these arguments. A query is flat or has the index's `shape`, and any leading
    axes make a batch. `mask` is true where a coordinate counts: one for the batch, or one per query.
    A masked array is its own mask. In a batch, a query that keeps too little gets a masked label, and NaN.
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
        batch = self._batch("queries", queries, mask, among, threads, progress)
        return self._hits(self._ask(Question.search(k, method, candidates), batch), batch)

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
        batch = self._batch("queries", queries, mask, among, threads, progress)
        labels = self._ask(Question.winner(method, candidates), batch)
        return _unwrapped(labels) if batch.axes is None else batch.spread_labels(labels, self._catalog)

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
        batch = self._batch("queries", queries, mask, among, threads, progress)
        return batch.spread(self._ask(Question.SCAN, batch))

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
        batch = self._batch("query", query, mask, among, threads, progress)
        return self._hits(self._ask(Question.within(radius), batch), batch)

    def explain(
        self,
        query: ArrayLike,
        label: Labels | ArrayLike,
        *,
        mask: ArrayLike | None = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> Explanation:
        """Split a query into its nearest point in the subspace `label`, and the error.

        A batch takes one label, or one for each query, as `nearest` gives them.
        """
        check_paired(query, label, ("query", "label"))
        labels = np.asanyarray(label if hasattr(label, "ndim") else np.array(label, object))
        used = as_labels(labels) if labels.ndim == 0 else list(dict.fromkeys(np.ma.compressed(labels).tolist()))
        batch = self._batch("query", query, mask, used, threads, progress)
        whole = batch.request.queries
        if labels.ndim == 0:
            fit = self._ask(Question.EXPLAIN, batch)
        else:
            axes = batch.axes or leading_axes(whole.shape, self.shape)
            if axes != labels.shape:
                raise ValueError(
                    f"label has shape {labels.shape} and query {np.shape(query)}: give one label, or one each"
                )
            fit = self._explain_each(batch, labels.ravel() if batch.rows is None else labels.ravel()[batch.rows])
        reconstruction = fit["reconstruction"].reshape(whole.shape)
        parts = fit["distance"], fit["coef"], reconstruction, np.asarray(whole, np.float64) - reconstruction
        distance, *arrays = map(batch.spread, parts)
        return Explanation(used[0] if labels.ndim == 0 else label, _unwrapped(distance), *arrays)

    def _explain_each(self, batch: Batch, labels: NDArray[Any]) -> dict[str, Floats]:
        """The queries of each label are asked together. A masked label has no fit."""
        groups: dict[Any, list[int]] = {}
        for at, label in enumerate(labels.tolist()):
            groups.setdefault(label, []).append(at)
        count, rank = len(labels), self._catalog().highest_rank(batch.request.among)
        shapes = {"distance": (), "coef": (rank,), "reconstruction": (math.prod(self.shape or ()),)}
        fits = {name: np.full((count, *shape), np.nan) for name, shape in shapes.items()}
        report, done = reporter(batch.request.progress), len(groups.pop(None, ()))
        for label, places in groups.items():
            part = batch.only(np.array(places))
            request = part.request._replace(among=[label], progress=part_of(report, done, len(places), count))
            fit = self._ask(Question.EXPLAIN, part._replace(request=request))
            fit["coef"] = np.pad(fit["coef"], ((0, 0), (0, rank - fit["coef"].shape[1])))
            for name, values in fits.items():
                values[places] = fit[name]
            done += len(places)
        return fits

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
        batch = self._batch("images", images, mask, among, threads, progress)
        who = self._ask(lambda: Question.recognize(k, self.threshold), batch)
        hits, masks = (
            self._hits(who["hits"], batch),
            batch.spread(who["masks"].reshape(batch.request.queries.shape), False),
        )
        gaps, misfits, known = (
            batch.spread(who["gaps"]),
            batch.spread(who["misfits"]),
            batch.spread(who["known"], False),
        )
        labels, distances, gaps, known = map(_unwrapped, (hits.labels[..., 0], hits.distances[..., 0], gaps, known))
        runners_up = Hits(hits.labels[..., 1:], hits.distances[..., 1:], hits.stats)
        return Recognition(labels, distances, gaps, known, masks, runners_up, _unwrapped(misfits))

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

    def _batch(
        self,
        name: str,
        queries: Any,
        mask: ArrayLike | None,
        among: Labels | None,
        threads: int | None,
        progress: Progress,
    ) -> Batch:
        if mask is None and among is None and type(queries) is np.ndarray and queries.ndim <= 2:
            # The tuples' own constructors would add a tenth to the time of a small search.
            request = tuple.__new__(Request, (queries, None, None, threads, progress, None, 0))
            return tuple.__new__(Batch, (request, None, None))
        if mask is not None:
            check_paired(queries, mask, (name, "mask"), broadcast=True)
            mask = as_mask(mask)
        if type(queries) is not np.ndarray:
            values, own = split_masked(queries)
            queries = self._executor.as_batch(values, name)
            mask = mask if own is None else joined_masks(own, as_mask(mask), self.shape)
        labels = None if among is None else as_labels(among)
        return Batch.of(Request(queries, cast(Any, mask), labels, threads, progress), self._catalog)

    def _catalog(self) -> _core.Catalog:
        return self._executor.catalog(fresh=False)

    def _ask(self, question: Asked, batch: Batch) -> Any:
        try:
            return self._executor.ask(question, batch.request)
        except ValueError as error:
            batch.renumber(error)
            raise

    def _hits(self, found: dict[str, Any], batch: Batch) -> Hits:
        if batch.axes is not None:
            found["labels"] = batch.spread_labels(found["labels"], self._catalog)
            found["distances"] = batch.spread(found["distances"])
        return Hits.from_core(**found)


def _unwrapped(values: NDArray[Any]) -> Any:
    """A scalar for one query, and the array for a batch."""
    return values.item() if values.ndim == 0 else values
