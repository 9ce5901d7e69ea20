"""Queries as scientists hold them: under any leading axes, masked, and some with too little left to judge."""

import itertools
import math
import re
from collections.abc import Callable, Container
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arrays import is_lazily_masked
from ._executor import Request

Shape = tuple[int, ...]


def split_masked(values: Any) -> tuple[Any, NDArray[np.bool_] | None]:
    """The data of a masked array, or of a list of them, and where it is kept. Anything else has no mask."""
    if is_lazily_masked(values):
        values = values.compute()
    if isinstance(values, list | tuple) and values and any(hasattr(part, "filled") for part in values[:1000]):
        values = np.ma.stack(values)
    if not (isinstance(values, np.ndarray) and hasattr(values, "filled")):
        return values, None
    return np.ma.getdata(values), ~np.ma.getmaskarray(values) if np.ma.is_masked(values) else None


def leading_axes(given: Shape, sample: Shape | None) -> Shape | None:
    """Those of an array of samples, flat or not, or None if it is not one."""
    for own in () if sample is None else (sample, (math.prod(sample),)):
        if given[-len(own) :] == own:
            return given[: -len(own)]
    return None


def joined_masks(own: NDArray[np.bool_], given: NDArray[Any] | None, sample: Shape | None) -> NDArray[Any]:
    """What both a masked array and the argument `mask` keep."""
    if given is None:
        return own
    axes, own_axes = leading_axes(given.shape, sample), leading_axes(own.shape, sample)
    if axes is None or own_axes is None or axes not in ((), own_axes):
        raise ValueError(f"mask has shape {given.shape} and the queries {own.shape}: give one mask, or one for each")
    return np.asarray(own & given.reshape(axes + own.shape[len(own_axes) :]))


class Batch(NamedTuple):
    """A request in the form that the core takes, with one leading axis at most, and the way back."""

    request: Request
    axes: Shape | None = None
    """The caller's leading axes, or None if the core's results need no change."""
    rows: NDArray[np.intp] | None = None
    """The queries that are asked, counted through those axes, unless all are."""

    @classmethod
    def of(cls, request: Request, catalog: Callable[[], _core.Catalog]) -> "Batch":
        queries, mask = request.queries, request.mask
        shape = catalog().shape
        sample = None if shape is None else tuple(shape)
        if not (axes := leading_axes(queries.shape, sample)):
            return cls(request)
        count, is_each = math.prod(axes), mask is not None and leading_axes(mask.shape, sample) == axes
        if len(axes) > 1:
            if mask is not None and not is_each and leading_axes(mask.shape, sample) != ():
                raise ValueError(
                    f"mask has shape {mask.shape} and the queries {queries.shape}: give one mask, or one for each"
                )
            queries = queries.reshape((count, *queries.shape[len(axes) :]))
            mask = mask.reshape(count, math.prod(mask.shape[len(axes) :])) if mask is not None and is_each else mask
        batch = cls(request._replace(queries=queries, mask=mask), axes if len(axes) > 1 else None)
        if mask is not None and is_each and count:
            # A subspace fits anything that has no more coordinates than its rank.
            enough = np.count_nonzero(mask.reshape(count, -1), axis=1) > catalog().highest_rank(request.among)
            return batch if enough.all() else batch._replace(axes=axes).only(np.flatnonzero(enough))
        return batch

    def only(self, places: NDArray[np.intp]) -> "Batch":
        """The part with the queries at `places` among those that are asked."""
        queries, mask = self.request.queries, self.request.mask
        is_each = mask is not None and mask.size == queries.size and len(mask) == len(queries)
        request = self.request._replace(
            queries=queries[places], mask=mask[places] if mask is not None and is_each else mask
        )
        return Batch(request, self.axes or queries.shape[:1], places if self.rows is None else self.rows[places])

    def renumber(self, error: ValueError) -> None:
        """Give the query in `error` its place as the caller would index it."""

        def place(match: re.Match[str]) -> str:
            at = int(match[2]) if self.rows is None else self.rows[int(match[2])]
            return f"{match[1]}[{', '.join(map(str, np.unravel_index(at, self.axes or ())))},"

        if self.axes is not None and type(error) is ValueError:
            error.args = (re.sub(r"\b(queries|query|images)\[(\d+),", place, str(error), count=1),)

    def spread(self, values: NDArray[Any], nothing: object = np.nan) -> NDArray[Any]:
        """The core's `values` under the caller's axes, with `nothing` for the queries that were not asked."""
        if self.axes is None:
            return values
        if self.rows is not None:
            values = among_gaps(values, self.rows, math.prod(self.axes), nothing)
        return values.reshape(self.axes + values.shape[1:])

    def spread_labels(self, labels: NDArray[Any], catalog: Callable[[], _core.Catalog]) -> NDArray[Any]:
        """The same for labels. Those that are missing are masked, and even under the mask they are no label."""
        if self.rows is None:
            return self.spread(labels)
        nothing = no_label(labels, catalog())
        labels = labels.astype(np.result_type(labels, np.array(nothing)), copy=False)
        missing = self.spread(np.zeros(labels.shape, bool), True)
        return np.ma.MaskedArray(self.spread(labels, nothing), missing, fill_value=nothing)


def among_gaps(values: NDArray[Any], rows: NDArray[np.intp], count: int, nothing: object) -> NDArray[Any]:
    """`count` rows, with `values` at `rows` and `nothing` in the others."""
    filled = np.full((count, *values.shape[1:]), nothing, values.dtype)
    filled[rows] = values
    return filled


def no_label(like: NDArray[Any], taken: Container[Any]) -> int | str:
    """-1 among numbers and "" among texts, or the next value that is not `taken`."""
    others = (-1 - step if like.dtype.kind in "biuf" else "?" * step for step in itertools.count())
    return next(label for label in others if label not in taken)
