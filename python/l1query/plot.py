"""Pictures of results, as Matplotlib figures. This needs the `plot` extra.

A figure shows itself as the last value of a notebook cell, and `figure.savefig(path)` writes it.
"""

import io
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import as_array
from ._errors import needs_extra
from ._images import read_pictures
from ._queries import Searchable
from ._recognizer import Recognizer, read_source, source_of
from ._results import Explanation, Recognition
from ._text import printable

with needs_extra("plot", "matplotlib"):
    import matplotlib.figure
    from matplotlib.axes import Axes

__all__ = ["Figure", "accuracy", "examples", "explanation"]

_BLUE, _GREY, _RED = "#2a6fb0", "#b4bcc4", "#c23b22"


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show without pyplot."""

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def explanation(
    index: Searchable | Recognizer,
    image: Any,
    who: Recognition | None = None,
    *,
    k: int = 5,
    title: str | None = None,
) -> Figure:
    """Why one image gets its label, with the `k` least distances.

    For an index it shows the query, its reconstruction, the error and the mask. For a recogniser it shows the crop, the
    label's most similar one, and where the label fits badly. `who` is `index.recognize(image, k)`, if you have that.
    """
    who = index.recognize(image, k) if who is None else who
    if np.ndim(who.labels):
        raise ValueError(f"image must be one sample, but it is a batch of {len(who.labels)}")
    figure = Figure(figsize=(12, 3.2), layout="constrained")
    if not isinstance(index, Recognizer):
        bars = _draw_fit(figure, index, image, who)
    elif index.is_plain:
        bars = _draw_fit(figure, index.index, read_source(index, source_of(image, "image")).value, who)
    else:
        bars = _draw_crops(figure, index, image, who)
    labels = [who.labels, *who.runners_up.labels]
    _bars(bars, labels, [who.distances, *who.runners_up.distances], [_BLUE if who.known else _RED], "{:,.4g}")

    verdict = _short(who.labels, 40) if who.known else f"unknown, closest to {_short(who.labels, 40)}"
    heading = f"{verdict}   (misfit {who.misfits:.2f}, gap {who.gaps:.2f}, threshold {index.threshold:.2f})"
    figure.suptitle(heading if title is None else f"{_short(title, 60)}:  {heading}", parse_math=False)
    return figure


def _draw_crops(figure: Figure, people: Recognizer, image: Any, who: Recognition) -> Axes:
    """Returns the panel for the distances."""
    (crop, errors), kept = people.compare(image, who.labels), people.crops(who.labels)
    nearest = kept[np.abs(kept - crop).sum(axis=(1, 2)).argmin()]
    *panels, bars = figure.subplots(1, 4, width_ratios=[1, 1, 1, 1.3])
    _show(panels[0], crop, "query", 0, crop.max())
    _show(panels[1], nearest, "the label's most similar image", 0, nearest.max())
    _show(panels[2], errors, "what the label leaves unexplained", 0, 1, "magma")
    bars.set_title("misfit", fontsize=10)
    return cast(Axes, bars)


def _draw_fit(figure: Figure, index: Searchable, image: ArrayLike, who: Recognition) -> Axes:
    """Returns the panel for the distances."""
    query = as_array(read_pictures(image, index.shape), "image")
    fit: Explanation = index.explain(query, who.labels, mask=who.masks)
    query, mask = query.reshape(index.shape or -1), who.masks.reshape(index.shape or -1)
    reconstruction, error = fit.reconstruction.reshape(query.shape), np.abs(fit.residual).reshape(query.shape)
    low, high = min(0.0, float(np.nanmin(query))), float(np.nanmax(query))

    *panels, bars = figure.subplots(1, 5, width_ratios=[1, 1, 1, 1, 1.3])
    _show(panels[0], query, "query", low, high)
    _show(panels[1], reconstruction, "reconstruction", low, high)
    _show(panels[2], error, "error", 0, (high - low) / 2, "magma")
    _show(panels[3], np.where(mask, query, np.nan), f"mask: {1 - mask.mean():.0%} hidden, in red", low, high)
    if panels[3].images:
        panels[3].set_facecolor(_RED)
    else:
        panels[3].set_title(f"mask: {1 - mask.mean():.0%} hidden", fontsize=10)
    bars.set_title("ℓ¹ distance over the kept part", fontsize=10)
    return cast(Axes, bars)


def accuracy(results: Mapping[str, tuple[float, float]], title: str = "") -> Figure:
    """Bars for each method's share of right answers and its seconds per query."""
    figure = Figure(figsize=(9, 1.2 + 0.45 * len(results)), layout="constrained")
    right, time = figure.subplots(1, 2, sharey=True)
    colours = [_BLUE] * len(results)
    _bars(right, list(results), [100 * share for share, _ in results.values()], colours, "{:.1f}%")
    _bars(time, list(results), [1e3 * seconds for _, seconds in results.values()], colours, "{:.3g} ms")
    right.set_xlim(0, 118)
    right.set_title("named correctly", fontsize=10)
    time.set_title("time per query", fontsize=10)
    figure.suptitle(_short(title, 100), parse_math=False)
    return figure


def examples(rows: Mapping[str, Sequence[tuple[NDArray[Any], str, bool | None]]]) -> Figure:
    """Named rows of images with grey levels from 0 to 255, each with a caption that is right, wrong or neither."""
    columns = max(1, *map(len, rows.values()))
    figure = Figure(figsize=(1.15 * columns + 0.4, 1.35 * len(rows)), layout="constrained")
    for axes, (name, items) in zip(figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True):
        for panel, (image, caption, right) in zip(axes, items, strict=False):
            _show(panel, image, "", 0, 255)
            colour = {True: _BLUE, False: _RED, None: "black"}[right]
            panel.set_xlabel(_short(caption, 20), color=colour, fontsize=9, parse_math=False)
        axes[0].set_ylabel(_short(name, 20), parse_math=False)
    return figure


def _short(text: object, length: int) -> str:
    shown = printable(text)
    return shown if len(shown) <= length else f"…{shown[1 - length :]}"


def _show(panel: Axes, values: NDArray[Any], title: str, low: float, high: float, colours: str = "gray") -> None:
    values = np.atleast_1d(np.squeeze(values)).astype(np.float64)
    while values.ndim > 2:
        values = values.mean(axis=int(np.argmin(values.shape)))
    if values.ndim == 2:
        panel.imshow(values, cmap=colours, vmin=low, vmax=high if high > low else low + 1, interpolation="nearest")
        panel.set(xticks=[], yticks=[])
    else:
        panel.plot(values, color=_BLUE, linewidth=0.8)
    panel.set_title(title, fontsize=10)


def _bars(panel: Axes, names: Sequence[object], values: Sequence[float], colours: Sequence[str], form: str) -> None:
    drawn = panel.barh(range(len(values)), values, color=[*colours, *[_GREY] * (len(values) - len(colours))])
    texts = [f"{value:,.0f}" if value >= 10_000 else form.format(value) for value in values]
    panel.bar_label(drawn, texts, padding=3, fontsize=9)
    panel.set_yticks(range(len(values)), [_short(name, 24) for name in names], parse_math=False)
    panel.set(xticks=[], xlim=(0, 1.35 * max(values) or 1), ylim=(len(values) - 0.5, -0.5))
    panel.spines[["top", "right", "bottom"]].set_visible(False)
