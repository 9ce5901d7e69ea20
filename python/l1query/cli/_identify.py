"""`l1query identify`."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from .._results import Recognition
from . import _options as options
from ._opening import open_gallery
from ._output import Table, bar, print_csv, print_json, say, show_number
from ._query_files import QueryFiles

# The labels whose distances a picture shows, at least.
_PICTURED = 5


def identify(
    index_path: options.AnyIndex,
    queries: options.Queries,
    k: Annotated[int, typer.Option("-k", min=1, metavar="N", help="Show this many of the closest labels.")] = 1,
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
        files = QueryFiles.of(index, queries, exclude)
        if explain:
            explain.mkdir(parents=True, exist_ok=True)
        k = min(k, len(index))
        table = Table("query", "label", "distance", "gap", *["runners-up"][: k - 1], numeric=["distance", "gap"])
        answered = 0
        if as_csv:
            others = [f"{column}_{place}" for place in range(2, k + 1) for column in ("label", "distance")]
            print_csv([["query", "label", "known", "closest", "distance", "gap", "misfit", *others]])
        # Rows that appear on the terminal show the progress themselves, and a bar would tear them.
        with nullcontext() if sys.stdout.isatty() else bar("identifying") as report:
            for begun, batch in files.batches(threads):
                wanted = max(k, _PICTURED if explain else 1)
                everyone = index.recognize([query.values for query in batch], wanted, threads=threads)
                rows = []
                for at, query in enumerate(batch):
                    who, answered = everyone[at], answered + 1
                    record = _record(query.name, who, k)
                    if explain:
                        record["picture"] = str(path := explain / _picture_name(answered, query.name))
                        plot.explanation(index, query.values, who, title=query.name).savefig(path)
                    if as_json:
                        print_json(record)
                    elif as_csv:
                        print_csv([_csv_row(query.name, who, k)])
                    else:
                        rows.append(_row(query.name, who, k))
                table.print(rows)
                sys.stdout.flush()
                if report:
                    report(begun, len(files.files) + 1)
    if explain and answered:
        say(f"Wrote the pictures in {explain}")
    if files.failures:
        raise typer.Exit(1)


def _runners_up(who: Recognition, k: int) -> list[tuple[object, float]]:
    return list(zip(who.runners_up.labels.tolist(), who.runners_up.distances.tolist(), strict=True))[: k - 1]


def _record(name: str, who: Recognition, k: int) -> dict[str, object]:
    return {
        "query": name,
        "label": who.labels,
        "distance": who.distances,
        "gap": who.gaps,
        "misfit": who.misfits,
        "known": who.known,
        "kept": round(float(who.masks.mean()), 3),
        "runners_up": [{"label": label, "distance": distance} for label, distance in _runners_up(who, k)],
    }


def _csv_row(name: str, who: Recognition, k: int) -> list[object]:
    """A stranger's label is empty, so that a guess is not counted as a visit."""
    others = [cell for runner_up in _runners_up(who, k) for cell in runner_up]
    return [name, who.labels if who.known else "", who.known, who.labels, who.distances, who.gaps, who.misfits, *others]


def _row(name: str, who: Recognition, k: int) -> list[object]:
    verdict = who.labels if who.known else f"unknown (closest: {who.labels})"
    others = ", ".join(f"{label} ({show_number(distance)})" for label, distance in _runners_up(who, k))
    return [name, verdict, show_number(who.distances), f"{who.gaps:.2f}", *[others][: k - 1]]


def _picture_name(number: int, query: str) -> str:
    """A file name that is the query's own, and that no text in the query's path can steer elsewhere."""
    words = re.findall(r"\w+", " ".join(Path(query).parts[-2:]))
    return f"{number:04}-{'-'.join(words)[-50:]}.png"
