"""The figures of `evaluate` and `demo`."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import NDArray

from ._panels import BLUE, RED, Figure, draw_bars, short, show


def accuracy(results: Mapping[str, tuple[float, float]], title: str = "") -> Figure:
    """Bars for each method's share of right answers and its seconds per query."""
    figure = Figure(figsize=(9, 1.2 + 0.45 * len(results)), layout="constrained")
    right, time = figure.subplots(1, 2, sharey=True)
    colours = [BLUE] * len(results)
    draw_bars(right, list(results), [100 * share for share, _ in results.values()], colours, "{:.1f}%")
    draw_bars(time, list(results), [1e3 * seconds for _, seconds in results.values()], colours, "{:.3g} ms")
    right.set_xlim(0, 118)
    right.set_title("named correctly", fontsize=10)
    time.set_title("time per query", fontsize=10)
    figure.suptitle(short(title, 100), parse_math=False)
    return figure


def examples(rows: Mapping[str, Sequence[tuple[NDArray[Any], str, bool | None]]]) -> Figure:
    """Named rows of images with grey levels from 0 to 255, each with a caption that is right, wrong or neither."""
    columns = max(1, *map(len, rows.values()))
    figure = Figure(figsize=(1.15 * columns + 0.4, 1.35 * len(rows)), layout="constrained")
    for axes, (name, items) in zip(figure.subplots(len(rows), columns, squeeze=False), rows.items(), strict=True):
        for panel, (image, caption, right) in zip(axes, items, strict=False):
            show(panel, image, "", 0, 255)
            colour = {True: BLUE, False: RED, None: "black"}[right]
            panel.set_xlabel(short(caption, 20), color=colour, fontsize=9, parse_math=False)
        axes[0].set_ylabel(short(name, 20), parse_math=False)
    return figure
