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
from .._executor import Call
from .._folders import ImageFolder
from .._index import Index
from .._recognizer import Recognizer, Settings, enrolled, source_of
from .._results import Recognition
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


class Door:
    """A recogniser, and what it has decided."""

    def __init__(self, groups: Mapping[str, Any], settings: Settings, threads: int | None) -> None:
        sources = [source_of(path) for paths in groups.values() for path in paths]
        labels = [name for name, paths in groups.items() for _ in paths]
        with bar("enrolling") as report:
            self._people = enrolled(Recognizer, sources, labels, settings, Call(threads, report), one_size=True)
        for note in self._people.report.set_aside:
            say(f"Set aside {note}")
        self._threads = threads
        self._answers: list[Recognition] = []

    def name(self, query: NDArray[Any]) -> Any:
        self._answers.append(who := self._people.recognize(query, threads=self._threads))
        return who.labels

    def decisions(self, members: Mapping[Any, NDArray[Any]], strangers: Mapping[Any, NDArray[Any]]) -> dict[str, int]:
        """The counts for `members`, which `name` has been given in order, and for strangers."""
        truth, labels = [str(name) for name, batch in members.items() for _ in batch], self._people.labels
        let_in: list[bool] = []
        for name, batch in (strangers or members).items():
            if len(others := labels[labels != str(name)]):
                let_in.extend(self._people.recognize(batch, among=others, threads=self._threads).known)
        return {
            "members_refused": sum(not who.known for who in self._answers),
            "members_mistaken": sum(
                who.known and who.labels != name for who, name in zip(self._answers, truth, strict=True)
            ),
            "strangers_let_in": int(sum(let_in)),
            "strangers": len(let_in),
        }


def _share(help: str) -> Any:
    return typer.Option(min=0, max=1, metavar="SHARE", help=help)


def evaluate(
    gallery: options.SamplesPath,
    queries: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Labelled queries. Without it, each label's images alternate."),
    ] = None,
    find: options.Find = None,
    color: options.Color = False,
    rank: options.Rank = 9,
    size: options.SizeText = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    noise: Annotated[float, _share("Replace this share of each query's pixels at random.")] = 0,
    block: Annotated[float, _share("Cover this share of each query with a square.")] = 0,
    pixels: Annotated[bool, typer.Option("--pixels", help="Leave out the recogniser.")] = False,
    false_accept: Annotated[float, options.false_accept()] = 0.05,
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
    """Measure accuracy and time: of l1 and l2 on grey levels, and for a folder of the recogniser.

    It also reports the members that the recogniser refuses, and the strangers that it lets in. Those are the labels of
    --queries that the gallery lacks. If there are none, each query plays one, with its own label left out. With
    --find or --color, it measures the recogniser alone.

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
    members, asked = source.groups, query_source.groups
    if queries is None:
        members = {name: items[::2] for name, items in source.groups.items()}
        asked = {name: items[1::2] for name, items in source.groups.items() if items[1:]}
    known = set(map(str, members))
    strangers = {name: asked[name] for name in asked if str(name) not in known}
    asked = {name: items for name, items in asked.items() if name not in strangers}
    with_recognizer = isinstance(source, ImageFolder) and not pixels
    if (find or color) and (
        not with_recognizer or noise or block or method or not isinstance(query_source, ImageFolder)
    ):
        raise ValueError("--find and --color take folders of images, and no --pixels, --noise, --block or --method")
    if strangers and not with_recognizer:
        names = ", ".join(map(str, strangers))
        say(f"Passed over {counted(len(strangers), 'query label')} that the gallery lacks: {names}")
    if not asked:
        raise ValueError("there are no queries: a label needs two images, or images in --queries too")

    scores = {}
    if not (find or color):
        index = Index([])
        with bar("building") as report:
            enrol(index, source, members, rank, threads, report)
        scores["l1"] = Score(lambda query: index.nearest(query, threads=threads))
        scores["l2"] = Score(L2Scan(index).nearest)
    report_skipped(source)
    if query_source is not source:
        report_skipped(query_source)
    contents = summary(members, source.shape) if scores else counted(sum(map(len, members.values())), "image")
    say(f"Gallery: {contents}. Queries: {sum(map(len, asked.values())):,}")
    if Method.cauchy in (method or ()):
        index.build_sketch(dim, trials, seed, candidates=candidates, threads=threads)
        scores["cauchy"] = Score(lambda query: index.nearest(query, method="cauchy", threads=threads))
    if Method.recognize in (method or ()):
        scores["recognize"] = Score(lambda query: index.recognize(query, threads=threads).labels)

    rng = np.random.default_rng(seed)

    def damaged(groups: Mapping[Any, Any]) -> dict[Any, NDArray[Any]]:
        if find or color:
            # The recogniser reads the files itself.
            return dict(groups)
        batches = {}
        with bar("reading") as report:
            for name, items in groups.items():
                batch = query_source.read(items, threads)
                batch = add_block(batch, block, rng) if block else batch
                batches[name] = add_noise(batch, noise, rng) if noise else batch
                if report:
                    report(len(batches), len(groups))
        return batches

    batches, door = damaged(asked), None
    if with_recognizer:
        door = Door(members, Settings(find, source.shape if source.scaled else None, color, false_accept), threads)
        scores["recognizer"] = Score(door.name)
    # One method at a time: NumPy's threads keep spinning after a product, and would slow the next.
    for title in sorted(scores, key=lambda title: title == "l2"):
        with bar(title) as report:
            for done, (name, batch) in enumerate(batches.items(), 1):
                scores[title].add(batch, name)
                if report:
                    report(done, len(batches))

    decisions = {} if door is None else door.decisions(batches, damaged(strangers))
    _print_scores(scores, decisions, as_json)
    if plot:
        damage = [f"{share:.0%} {kind}" for kind, share in (("noise", noise), ("block", block)) if share]
        means = {title: score.means() for title, score in scores.items()}
        accuracy(means, ", ".join([gallery.absolute().name, *damage])).savefig(plot)
        say(f"Wrote {plot}")


def _print_scores(scores: Mapping[str, Score], decisions: Mapping[str, int], as_json: bool) -> None:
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
                    **(decisions if title == "recognizer" else {}),
                }
            )
        else:
            rows.append([title, f"{score.right}/{score.queries}", f"{share:.1%}", f"{1e3 * seconds:.3f} ms"])
    Table("method", "right", "accuracy", "time per query", numeric=["right", "accuracy", "time per query"]).print(rows)
    if decisions and not as_json:
        for what, count, total in [
            ("members refused", decisions["members_refused"], scores["recognizer"].queries),
            ("members known as another", decisions["members_mistaken"], scores["recognizer"].queries),
            ("strangers let in", decisions["strangers_let_in"], decisions["strangers"]),
        ]:
            print(f"{what}: " + (f"{count}/{total}, {count / total:.1%}" if total else "there are none to try"))
