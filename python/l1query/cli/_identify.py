"""`l1query identify`."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import typer

from .._recognizer import Recognizer
from .._results import Recognition
from . import _options as options
from ._opening import open_gallery
from ._output import Table, bar, print_csv, print_json, say, show_number
from ._query_files import Query, QueryFiles

# The labels whose distances a picture shows, at least.
_PICTURED = 5


def identify(
    index_path: options.AnyIndex,
    queries: options.Queries,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Show this many of the closest labels.")] = 1,
    every: Annotated[
        bool, typer.Option("--all", help="Name every face in each photograph, not just the largest.")
    ] = False,
    as_json: options.Json = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print a table for a spreadsheet.")] = False,
    explain: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write a picture there for each query, showing why.")
    ] = None,
    exclude: options.Exclude = None,
    scheduler: options.Scheduler = None,
    threads: options.Threads = None,
) -> None:
    """Name who or what is in each image.

    It says "unknown" for a stranger, whom no label fits well enough or alone. The gap is the second distance over the
    first: the larger, the surer. If a query cannot be read, the rest are still answered, and the exit status is 1.

    \b
    Examples:
      l1query identify people.l1q visitor.jpg
      l1query identify people.l1q party.jpg --all
      l1query identify people.l1q today/ -k 3 --json
      l1query identify people.l1q today/ --csv > visits.csv
      l1query identify people.l1q visitor.jpg --explain why/
    """
    if as_json and as_csv:
        raise ValueError("give either --json or --csv")
    if explain:
        from .. import plot
    with open_gallery(index_path, scheduler, threads) as index:
        if not len(index):
            raise ValueError(f"{index_path}: the index has no labels to identify anyone by. Add one first")
        has_boxes = isinstance(index, Recognizer) and index.find is not None
        if every and not has_boxes:
            raise ValueError(f"--all needs a detector, and {index_path} has none: build it with --find faces")
        files = QueryFiles.of(index, queries, exclude, every)
        if explain:
            explain.mkdir(parents=True, exist_ok=True)
        k = min(k, len(index))
        printer, answered = _Printer("json" if as_json else "csv" if as_csv else "table", k, has_boxes), 0
        # Rows that appear on the terminal show the progress themselves, and a bar would tear them.
        with nullcontext() if sys.stdout.isatty() else bar("identifying") as report:
            for begun, batch in files.batches(threads):
                answers = _answers(index, batch, max(k, _PICTURED if explain else 1), every, threads)
                for query, who in zip(batch, answers, strict=True):
                    answered += 1
                    picture = explain and explain / _picture_name(answered, query.name)
                    if picture:
                        plot.explanation(index, query.values, who, title=query.name).savefig(picture)
                    for face in who if np.ndim(who.labels) else [who]:
                        printer.add(query.name, face, picture)
                printer.flush()
                if report:
                    report(begun, len(files.files) + 1)
    if explain and answered:
        say(f"Wrote the pictures in {explain}")
    if files.failures:
        raise typer.Exit(1)


def _answers(index: Any, batch: list[Query], k: int, every: bool, threads: int | None) -> list[Recognition]:
    """For each query, one result, or a batch of them if it has faces and `every` one is wanted."""
    if not every:
        return list(index.recognize([query.values for query in batch], k, threads=threads))
    faces = [index.recognize_all(query.values, k, threads=threads) for query in batch]
    return [who if len(who) else index.recognize(query.values, k) for query, who in zip(batch, faces, strict=True)]


class _Printer:
    """A line for each result, in one of three forms."""

    def __init__(self, form: Literal["table", "csv", "json"], k: int, has_boxes: bool) -> None:
        self._form, self._k, self._has_boxes = form, k, has_boxes
        headings = ["query", "label", "distance", "gap", *["box"][:has_boxes], *["runners-up"][: k - 1]]
        self._table = Table(*headings, numeric=["distance", "gap"])
        self._rows: list[list[object]] = []
        if form == "csv":
            others = [f"{column}_{place}" for place in range(2, k + 1) for column in ("label", "distance")]
            box = ["left", "top", "width", "height"] if has_boxes else []
            print_csv([["query", "label", "known", "closest", "distance", "gap", "misfit", *box, *others]])

    def add(self, name: str, who: Recognition, picture: Path | None) -> None:
        box = who.boxes.tolist() if self._has_boxes and who.boxes is not None else []
        is_found = not box or box[2] > 0
        others = list(zip(who.runners_up.labels.tolist(), who.runners_up.distances.tolist(), strict=True))
        others = others[: self._k - 1 if is_found else 0]
        if self._form == "json":
            record = {"query": name, "label": who.labels if is_found else None, "distance": who.distances}
            record |= {"gap": who.gaps, "misfit": who.misfits, "known": who.known}
            record["kept"] = round(float(who.masks.mean()), 3)
            record["runners_up"] = [{"label": label, "distance": distance} for label, distance in others]
            print_json(record | ({"box": box} if box else {}) | ({"picture": str(picture)} if picture else {}))
        elif self._form == "csv":
            # A stranger's label is empty, so that a guess is not counted as a visit.
            labels = [who.labels if who.known else "", who.known, who.labels if is_found else ""]
            cells = [cell for other in others for cell in other] or [""] * (2 * self._k - 2)
            print_csv([[name, *labels, who.distances, who.gaps, who.misfits, *box, *cells]])
        elif is_found:
            verdict = who.labels if who.known else f"unknown (closest: {who.labels})"
            listed = ", ".join(f"{label} ({show_number(distance)})" for label, distance in others)
            place = ["{2}x{3} at {0},{1}".format(*box)] if box else []
            self._rows.append(
                [name, verdict, show_number(who.distances), f"{who.gaps:.2f}", *place, *[listed][: self._k - 1]]
            )
        else:
            self._rows.append([name, "unknown (no face found)", "", "", "", *[""][: self._k - 1]])

    def flush(self) -> None:
        self._table.print(self._rows)
        self._rows = []
        sys.stdout.flush()


def _picture_name(number: int, query: str) -> str:
    """A file name that is the query's own, and that no text in the query's path can steer elsewhere."""
    words = re.findall(r"\w+", " ".join(Path(query).parts[-2:]))
    return f"{number:04}-{'-'.join(words)[-50:]}.png"
