"""What the figures are made of."""

import io
from collections.abc import Sequence
from typing import Any

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import NDArray

from .._text import printable

BLUE, GREY, RED = "#2a6fb0", "#b4bcc4", "#c23b22"


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook can show without pyplot."""

    __module__ = "l1query.plot"

    def _repr_png_(self) -> bytes:
        picture = io.BytesIO()
        self.savefig(picture, format="png")
        return picture.getvalue()


def short(text: object, length: int) -> str:
    shown = printable(text)
    return shown if len(shown) <= length else f"…{shown[1 - length :]}"


def show(panel: Axes, values: NDArray[Any], title: str, low: float, high: float, colours: str = "gray") -> None:
    values = np.atleast_1d(np.squeeze(values)).astype(np.float64)
    while values.ndim > 2:
        values = values.mean(axis=int(np.argmin(values.shape)))
    if values.ndim == 2:
        panel.imshow(values, cmap=colours, vmin=low, vmax=high if high > low else low + 1, interpolation="nearest")
        panel.set(xticks=[], yticks=[])
    else:
        panel.plot(values, color=BLUE, linewidth=0.8)
    panel.set_title(title, fontsize=10)


def draw_bars(panel: Axes, names: Sequence[object], values: Sequence[float], colours: Sequence[str], form: str) -> None:
    drawn = panel.barh(range(len(values)), values, color=[*colours, *[GREY] * (len(values) - len(colours))])
    texts = [f"{value:,.0f}" if value >= 10_000 else form.format(value) for value in values]
    panel.bar_label(drawn, texts, padding=3, fontsize=9)
    panel.set_yticks(range(len(values)), [short(name, 24) for name in names], parse_math=False)
    panel.set(xticks=[], xlim=(0, 1.35 * max(values) or 1), ylim=(len(values) - 0.5, -0.5))
    panel.spines[["top", "right", "bottom"]].set_visible(False)


def as_rgb(levels: NDArray[Any], white: float | None = None) -> NDArray[np.float32]:
    """A grey or RGB picture from 0 to 1. Unless `white` is given, nearly its brightest level is."""
    levels = np.nan_to_num(np.asarray(levels, np.float32))
    levels = levels if white else levels - min(float(levels.min()), 0)
    shades = np.clip(levels / (white or float(np.quantile(levels, 0.995)) or 1), 0, 1)
    return np.array(np.broadcast_to(np.atleast_3d(shades), (*shades.shape[:2], 3)), np.float32)
