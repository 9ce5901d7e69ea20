"""Why an image gets its label."""

from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.patches import Rectangle
from numpy.typing import ArrayLike

from .._arrays import as_array
from .._images import read_pictures
from .._queries import Searchable
from .._recognizer import Recognizer, Sighting, Source, read_source, source_of
from .._results import Explanation, Recognition
from .._text import counted
from ._panels import BLUE, GREY, RED, Figure, as_rgb, draw_bars, short, show

# The faces of one photograph that get a row of their own.
_MOST_ROWS = 8
# The fit has given up a pixel around which it misses this share of the description.
_GIVEN_UP = 0.75
# The longest side that a photograph is drawn with.
_DRAWN = 1200


def explanation(
    index: Searchable | Recognizer,
    image: Any,
    who: Recognition | None = None,
    *,
    k: int = 5,
    title: str | None = None,
) -> Figure:
    """Why one image gets its label, with the `k` least distances.

    For an index it shows the query, its reconstruction, the error and the mask. For a recogniser it shows the
    photograph with its boxes and names, the aligned crop, the nearest fit, what that leaves unexplained, and what was
    hidden.

    `who` is `index.recognize(image, k)` if you have that, or `index.recognize_all(image, k)` to show every face.
    """
    if isinstance(index, Recognizer) and not index.is_plain:
        who = index.recognize(image, k) if who is None else who
        if np.ndim(who.labels) and index.find is None:
            raise ValueError(f"image must be one picture, but it is a batch of {len(who)}")
        figure, heading = _of_photograph(index, source_of(image, "image"), list(who) if np.ndim(who.labels) else [who])
    else:
        who = index.recognize(image, k) if who is None else who
        if np.ndim(who.labels):
            raise ValueError(f"image must be one sample, but it is a batch of {len(who)}")
        if isinstance(index, Recognizer):
            image, index = read_source(index, source_of(image, "image")).value, index.index
        figure, heading = Figure(figsize=(12, 3.2), layout="constrained"), _heading(who, index.threshold)
        _draw_distances(_draw_fit(figure, index, image, who), who)
    figure.suptitle(heading if title is None else f"{short(title, 60)}:  {heading}", parse_math=False)
    return figure


def _heading(who: Recognition, threshold: float, misfit_limit: float | None = None) -> str:
    verdict = short(who.labels, 40) if who.known else f"unknown, closest to {short(who.labels, 40)}"
    limit = "" if misfit_limit is None else f", limit {misfit_limit:.2f}"
    return f"{verdict}   (misfit {who.misfits:.2f}{limit}; gap {who.gaps:.2f}, threshold {threshold:.2f})"


def _draw_distances(panel: Axes, who: Recognition) -> None:
    labels, distances = [who.labels, *who.runners_up.labels], [who.distances, *who.runners_up.distances]
    draw_bars(panel, labels, distances, [BLUE if who.known else RED], "{:,.4g}")


def _of_photograph(people: Recognizer, source: Source, faces: list[Recognition]) -> tuple[Figure, str]:
    """The figure, and its heading."""
    faces = [who for who in faces if who.boxes is not None and who.boxes[2]]
    rows = max(1, min(len(faces), _MOST_ROWS))
    figure = Figure(figsize=(15, 1 + 2.3 * rows), layout="constrained")
    grid = figure.add_gridspec(rows, 6, width_ratios=[2.4 if people.find else 1, 1, 1, 1, 1, 1.3])
    _draw_photograph(figure.add_subplot(grid[:, 0]), source, faces)
    for row, who in enumerate(faces[:rows]):
        *panels, bars = (figure.add_subplot(grid[row, column]) for column in range(1, 6))
        _draw_comparison(panels, people, source, who)
        _draw_distances(bars, who)
        bars.set_title("misfit", fontsize=10)
        if len(faces) > 1:
            panels[0].set_ylabel(f"face {row + 1}")
    if len(faces) == 1:
        return figure, _heading(faces[0], people.threshold, people.report.misfit_limit)
    known = sum(who.known for who in faces)
    return figure, f"{counted(len(faces), 'face')}, {known} known" if faces else "no face found"


def _draw_photograph(panel: Axes, source: Source, faces: list[Recognition]) -> None:
    levels, (height, width) = (source.value.source if isinstance(source.value, Sighting) else source).read(
        None, (400, 400)
    )
    step = -(-max(levels.shape) // _DRAWN)
    panel.imshow(
        as_rgb(levels[::step, ::step], 255 if levels.dtype == np.uint8 else None), extent=(0, width, height, 0)
    )
    for number, who in enumerate(faces, 1):
        (left, top, across, down), colour = np.asarray(who.boxes).tolist(), BLUE if who.known else RED
        panel.add_patch(Rectangle((left, top), across, down, fill=False, edgecolor=colour, linewidth=2))
        name = (f"{number}: " if len(faces) > 1 else "") + (short(who.labels, 20) if who.known else "unknown")
        tag = {"facecolor": colour, "edgecolor": "none", "pad": 1.5}
        side = "bottom" if top > height / 10 else "top"
        panel.text(max(left, 0), max(top, 0), name, color="white", fontsize=9, va=side, bbox=tag, parse_math=False)
    panel.set(xticks=[], yticks=[], xlim=(0, width), ylim=(height, 0))
    panel.set_title("photograph", fontsize=10)


def _draw_comparison(panels: list[Axes], people: Recognizer, source: Source, who: Recognition) -> None:
    compared = people.compare(source, who.labels, who.boxes)
    white = float(np.quantile(compared.aligned, 0.995)) or 1
    aligned, given_up = as_rgb(compared.aligned, white), compared.inside & (compared.errors > _GIVEN_UP)
    aligned[~compared.inside] = to_rgb(GREY)
    grey = aligned.mean(axis=2, keepdims=True)
    hidden = np.where(given_up[..., np.newaxis], 0.3 * grey + 0.7 * np.array(to_rgb(RED)), grey)
    pictures = {"aligned": aligned, "nearest fit": as_rgb(compared.fit, white)}
    pictures[f"hidden: {np.mean(given_up | ~compared.inside):.0%}"] = hidden
    for panel, (name, picture) in zip([*panels[:2], panels[3]], pictures.items(), strict=True):
        panel.imshow(picture, interpolation="nearest")
        panel.set(xticks=[], yticks=[])
        panel.set_title(name, fontsize=10)
    show(panels[2], compared.errors, "unexplained", 0, 1.25, "magma")


def _draw_fit(figure: Figure, index: Searchable, image: ArrayLike, who: Recognition) -> Axes:
    """Returns the panel for the distances."""
    query = as_array(read_pictures(image, index.shape), "image")
    fit: Explanation = index.explain(query, who.labels, mask=who.masks)
    query, mask = query.reshape(index.shape or -1), who.masks.reshape(index.shape or -1)
    reconstruction, error = fit.reconstruction.reshape(query.shape), np.abs(fit.residual).reshape(query.shape)
    low, high = min(0.0, float(np.nanmin(query))), float(np.nanmax(query))

    *panels, bars = figure.subplots(1, 5, width_ratios=[1, 1, 1, 1, 1.3])
    show(panels[0], query, "query", low, high)
    show(panels[1], reconstruction, "reconstruction", low, high)
    show(panels[2], error, "error", 0, (high - low) / 2, "magma")
    show(panels[3], np.where(mask, query, np.nan), f"mask: {1 - mask.mean():.0%} hidden, in red", low, high)
    if panels[3].images:
        panels[3].set_facecolor(RED)
    else:
        panels[3].set_title(f"mask: {1 - mask.mean():.0%} hidden", fontsize=10)
    bars.set_title("ℓ¹ distance over the kept part", fontsize=10)
    return cast(Axes, bars)
