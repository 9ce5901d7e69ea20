"""`l1query evaluate`."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from numpy.typing import NDArray

from .._baseline import L2Scan
from .._enrolment import enrol
from .._index import Index
from .._synthetic import add_block, add_noise
from .._text import counted
from . import _options as options
from ._inputs import open_like, open_samples, report_skipped, summary
from ._output import Table, bar, print_json, say


class Method(StrEnum):
    exact = "exact"
    cauchy = "cauchy"
    recognize = "recognize"


@dataclass
class Score:
    """How one method has done so far."""

    name: Callable[[NDArray[Any]], Any]
    right: int = 0
    queries: int = 0
    seconds: float = 0.0

    def add(self, queries: NDArray[Any], truth: Any) -> None:
        """Ask one query a call, as a door would."""
        started = time.perf_counter()
        answers = [self.name(query) for query in queries]
        self.seconds += time.perf_counter() - started
        self.right += sum(str(answer) == str(truth) for answer in answers)
        self.queries += len(queries)

    def means(self) -> tuple[float, float]:
        """The share that is right, and the seconds per query."""
        return self.right / self.queries, self.seconds / self.queries


def _share(help: str) -> Any:
    return typer.Option(min=0, max=1, metavar="SHARE", help=help)


def evaluate(
    gallery: options.SamplesPath,
    queries: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Labelled queries. Without it, each label's images alternate."),
    ] = None,
    rank: options.Rank = 9,
    size: options.SizeText = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    noise: Annotated[float, _share("Replace this share of each query's pixels at random.")] = 0,
    block: Annotated[float, _share("Cover this share of each query with a square.")] = 0,
    method: Annotated[
        list[Method] | None, typer.Option(help="A method to add to exact l1 and l2. May be repeated.")
    ] = None,
    dim: Annotated[int, typer.Option(min=1, metavar="N", help="The Cauchy sketch's dimension.")] = 100,
    trials: Annotated[int, typer.Option(min=1, metavar="N", help="Its independent trials.")] = 1,
    candidates: Annotated[int, typer.Option(min=1, metavar="N", help="The nominees of each trial.")] = 5,
    seed: options.Seed = 0,
    plot: options.Plot = None,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Measure accuracy and time, for l1 and for l2.

    \b
    Examples:
      l1query evaluate photos/
      l1query evaluate photos/ --queries later/ --plot result.png
      l1query evaluate photos/ --block 0.4 --method recognize --method cauchy
    """
    if plot:
        from ..plot import accuracy

        options.check_output(plot)
    source: Any = open_samples(gallery, options.parse_size(size), exclude, label)
    query_source: Any = source if queries is None else open_like(queries, source.shape, source.scaled, exclude, label)
    enrolled, asked = source.groups, query_source.groups
    if queries is None:
        enrolled = {name: items[::2] for name, items in source.groups.items()}
        asked = {name: items[1::2] for name, items in source.groups.items() if items[1:]}
    known = set(map(str, enrolled))
    if strangers := [name for name in asked if str(name) not in known]:
        names = ", ".join(map(str, strangers))
        say(f"Passed over {counted(len(strangers), 'query label')} that the gallery lacks: {names}")
        asked = {name: items for name, items in asked.items() if str(name) in known}
    if not asked:
        raise ValueError("there are no queries: a label needs two images, or images in --queries too")

    index = Index([])
    with bar("building") as report:
        enrol(index, source, enrolled, rank, threads, report)
    report_skipped(source)
    if query_source is not source:
        report_skipped(query_source)
    say(f"Gallery: {summary(enrolled, source.shape)}. Queries: {sum(map(len, asked.values())):,}")
    scores = {"l1": Score(lambda query: index.nearest(query, threads=threads)), "l2": Score(L2Scan(index).nearest)}
    if Method.cauchy in (method or ()):
        index.build_sketch(dim, trials, seed, candidates=candidates, threads=threads)
        scores["cauchy"] = Score(lambda query: index.nearest(query, method="cauchy", threads=threads))
    if Method.recognize in (method or ()):
        scores["recognize"] = Score(lambda query: index.recognize(query, threads=threads).labels)

    rng = np.random.default_rng(seed)
    with bar("reading") as report:
        batches = {}
        for name, items in asked.items():
            batch = query_source.read(items, threads)
            batch = add_block(batch, block, rng) if block else batch
            batches[name] = add_noise(batch, noise, rng) if noise else batch
            if report:
                report(len(batches), len(asked))
    # One method at a time: NumPy's threads keep spinning after a product, and would slow the next.
    for title in sorted(scores, key=lambda title: title == "l2"):
        with bar(title) as report:
            for done, (name, batch) in enumerate(batches.items(), 1):
                scores[title].add(batch, name)
                if report:
                    report(done, len(batches))

    _print_scores(scores, as_json)
    if plot:
        damage = [f"{share:.0%} {kind}" for kind, share in (("noise", noise), ("block", block)) if share]
        means = {title: score.means() for title, score in scores.items()}
        accuracy(means, ", ".join([gallery.absolute().name, *damage])).savefig(plot)
        say(f"Wrote {plot}")


def _print_scores(scores: Mapping[str, Score], as_json: bool) -> None:
    rows = []
    for title, score in scores.items():
        share, seconds = score.means()
        if as_json:
            print_json(
                {
                    "method": title,
                    "right": score.right,
                    "queries": score.queries,
                    "accuracy": share,
                    "seconds_per_query": seconds,
                }
            )
        else:
            rows.append([title, f"{score.right}/{score.queries}", f"{share:.1%}", f"{1e3 * seconds:.3f} ms"])
    Table("method", "right", "accuracy", "time per query", numeric=["right", "accuracy", "time per query"]).print(rows)
