"""Results go to standard output. Messages and bars go to standard error."""

import csv
import json
import math
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from .._folders import may_be_missed
from .._progress import Bar, Reporter
from .._queries import Searchable
from .._recognizer import Recognizer, SetAside
from .._text import counted, printable


def say(message: str) -> None:
    """One line on standard error. The work does not depend on anyone hearing it."""
    try:
        print(printable(message), file=sys.stderr, flush=True)
    except OSError:
        discard(sys.stderr)


def discard(stream: TextIO) -> None:
    """Send the rest of a stream that has failed nowhere. Python flushes it as it exits, and would fail again."""
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def describe(error: BaseException) -> str:
    """An error's message, without Python's decoration."""
    if isinstance(error, OSError) and error.filename is not None:
        return f"{error.filename}: {error.strerror}"
    return " ".join(str(error).split("\n")) or type(error).__name__


@contextmanager
def bar(description: str) -> Iterator[Reporter | None]:
    """A progress bar if standard error is a terminal. It leaves nothing behind."""
    if not sys.stderr.isatty():
        yield None
        return
    drawn = Bar(description, transient=True)
    try:
        yield drawn
    finally:
        drawn.close()


def report_passed_over(passed_over: Mapping[str, Sequence[Path]]) -> None:
    """Name all that may be a picture or a label. Of the rest, one stands for all."""
    for reason, paths in passed_over.items():
        first, *others = [path for path in paths if may_be_missed(path, reason)] or paths[:1]
        rest = len(paths) - 1 - len(others)
        lines = [f"Passed over {len(paths):,}, {reason}: {first}", *(f"  {path}" for path in others)]
        lines[-1] += f" and {rest:,} more" if rest else ""
        for line in lines:
            say(line)


def print_json(record: Mapping[str, object]) -> None:
    """One object on one line. JSON has no infinity, so the largest number stands for it, and null for NaN."""
    finite = {key: sys.float_info.max if value == math.inf else value for key, value in record.items()}
    print(json.dumps({key: None if value != value else value for key, value in finite.items()}))


def print_csv(rows: Iterable[Sequence[object]]) -> None:
    """Text is quoted, and gets an apostrophe where a spreadsheet would take it for a formula."""

    def cell(value: object) -> object:
        if not isinstance(value, str):
            return sys.float_info.max if value == math.inf else value
        text = printable(value)
        return f"'{text}" if text.lstrip().startswith(tuple("=+-@")) else text

    csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(map(cell, row) for row in rows)


def tell_state(people: Recognizer, set_aside: Sequence[SetAside] = ()) -> None:
    """What a change has set aside, and what can be expected after it."""
    for note in set_aside:
        say(f"Set aside {note}")
    for label in dict.fromkeys(note.label for note in set_aside if note.label not in people):
        say(f"{label!r} is not enrolled: none of its images is used")
    if not people.is_plain and len(people):
        report = people.report
        for line in [*report.doubts(), *report.expectations()]:
            say(line)


def show_contents(gallery: Searchable | Recognizer) -> str:
    if not len(gallery):
        return "no labels"
    if not isinstance(gallery, Recognizer):
        return f"{counted(len(gallery), 'label')}, rank {show_ranks(gallery)}"
    images = gallery.report.images
    return (
        show_contents(gallery.index)
        if images is None
        else f"{counted(len(gallery), 'label')}, {counted(images, 'image')}"
    )


def show_ranks(index: Searchable) -> str:
    low, high = index.ranks.min(), index.ranks.max()
    return f"{low} to {high}" if high > low else str(low)


class Table:
    """Aligned columns, printed as rows arrive. `numeric` columns are aligned right."""

    def __init__(self, *headings: str, numeric: Sequence[str] = ()) -> None:
        self._headings = headings
        self._right = [heading in numeric for heading in headings]
        self._widths: list[int] = []

    def print(self, rows: Sequence[Sequence[object]]) -> None:
        from rich.cells import cell_len

        if not rows:
            return
        cells = [[printable(cell) for cell in row] for row in (rows if self._widths else [self._headings, *rows])]
        needed = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        self._widths = list(map(max, needed, self._widths or needed))
        for row in cells:
            gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, self._widths, strict=True))
            padded = (
                gap + cell if right else cell + gap for cell, gap, right in zip(row, gaps, self._right, strict=True)
            )
            print("  ".join(padded).rstrip())
        sys.stdout.flush()


def show_number(value: float) -> str:
    """A distance, to a useful number of digits."""
    return f"{value:,.0f}" if 1000 <= value < 1e12 else f"{value:.4g}"


def show_samples(count: int, shape: Sequence[int]) -> str:
    """As in "12 images of 92x112"."""
    if len(shape) == 2:
        return f"{counted(count, 'image')} of {shape[1]}x{shape[0]}"
    return f"{counted(count, 'sample')} of shape {tuple(shape)}"
