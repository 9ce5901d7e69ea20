"""The commands that change a recogniser or an index."""

import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import _enrolment
from .._errors import ConfusionWarning, SetAsideWarning
from .._folders import composed
from .._index import Index
from .._recognizer import Recognizer
from .._text import counted
from . import _options as options
from ._inputs import gather_sources, is_gallery, open_like, report_skipped, summary
from ._opening import edit
from ._output import bar, describe, discard, print_json, say, show_contents, tell_state
from ._query_files import QueryFiles


def _own_labels(people: Recognizer, names: Sequence[Any]) -> list[Any]:
    """Labels from a command line or a file, in the gallery's own kind."""
    if not len(people):
        return list(names)
    if people.labels.dtype.kind != "i":
        return [str(name) if str(name) in people else composed(str(name)) for name in names]
    labels = [int(name) if str(name).removeprefix("-").isdecimal() else name for name in names]
    if len(set(labels)) < len(set(names)):
        raise ValueError("the gallery has int labels, and two of these names are the same number")
    return labels


def add(
    index_path: options.AnyIndex,
    images: Annotated[
        list[Path],
        typer.Argument(
            metavar="IMAGES...", callback=options.expanded, help="Folders, image files, or a .npz or .npy file."
        ),
    ],
    name: Annotated[str | None, typer.Option(metavar="LABEL", help="The label of all the images.")] = None,
    rank: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Basis vectors per label of a plain index. By default, its highest."),
    ] = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    threads: options.Threads = None,
) -> None:
    """Add images, to new labels or old ones.

    A folder's subfolders are labels, and one with no subfolders is one label. A single file needs --name or --label,
    unless its folder has the name of a label. A plain index only takes new labels, and keeps its threshold.

    \b
    Examples:
      l1query add people.l1q newcomers/
      l1query add people.l1q photos/ada/
      l1query add people.l1q today.jpg --name ada
    """
    if name is not None and (label or not name):
        raise ValueError("give either --label, or a --name that is not empty")
    with edit(index_path) as people:
        before = set(people.labels.tolist())
        if people.is_plain and len(images) == 1 and is_gallery(images[0]) and name is None:
            added = _add_to_index(people, index_path, images[0], rank, exclude, label, threads)
            notes = None
        else:
            if rank is not None:
                raise ValueError("--rank is for adding one folder or array to a plain index")
            sources, labels = gather_sources(images, people, name, exclude, label)
            with bar("adding") as report, warnings.catch_warnings(action="ignore", category=SetAsideWarning):
                warnings.simplefilter("ignore", ConfusionWarning)
                notes = people.add(sources, _own_labels(people, labels), threads=threads, progress=report)
            added = f"{counted(len(sources), 'image')} with {counted(len(set(labels)), 'label')}"
    tell_state(people, notes or ())
    if new := [repr(label) for label in people.labels.tolist() if label not in before]:
        say(f"New: {', '.join(new[:20])}" + (f" and {len(new) - 20:,} more" if new[20:] else ""))
    say(f"{'Read' if notes else 'Added'} {added}. {index_path} now has {show_contents(people)}")


def _add_to_index(
    people: Recognizer,
    path: Path,
    gallery: Path,
    rank: int | None,
    exclude: list[str] | None,
    label: str | None,
    threads: int | None,
) -> str:
    """It holds one label's samples at a time, of any shape."""
    index = people.index
    source = open_like(gallery, index.shape, index.scaled, exclude, label, own_label=True)
    names = _own_labels(people, list(source.groups))
    if repeated := [name for name in names if name in index]:
        raise ValueError(f"{path} already has label {repeated[0]!r}: remove it first, or exclude it")
    groups: dict[Any, Sequence[Any]] = dict(zip(names, source.groups.values(), strict=True))
    with bar("adding") as report:
        _enrolment.enrol(index, source, groups, rank or int(index.ranks.max(initial=0)) or 9, threads, report)
    report_skipped(source)
    return summary(source.groups, source.shape)


def remove(
    index_path: options.AnyIndex,
    labels: Annotated[list[str], typer.Argument(metavar="LABEL...", help="The labels to remove.")],
) -> None:
    """Remove labels, and all that is kept of their images.

    \b
    Example:
      l1query remove people.l1q ada grace
    """
    with edit(index_path) as people:
        people.remove(gone := _own_labels(people, labels))
    tell_state(people)
    say(f"Removed {counted(len(set(gone)), 'label')}. {index_path} now has {show_contents(people)}")


def rename(
    index_path: options.AnyIndex,
    old: Annotated[str, typer.Argument(help="The label as it is.")],
    new: Annotated[str, typer.Argument(help="What it is to be called.")],
) -> None:
    """Give a label another name.

    \b
    Example:
      l1query rename people.l1q ada "Ada Lovelace"
    """
    if not new:
        raise ValueError("the new name is empty")
    with edit(index_path) as people:
        people.rename(*_own_labels(people, [old, new]))
    say(f"Renamed {old!r} to {new!r} in {index_path}")


def calibrate(
    index_path: options.AnyIndex,
    false_accept: Annotated[float | None, options.false_accept(" By default, the present one.")] = None,
    strangers: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="Images of nobody in the gallery: a folder or a file. May be repeated."),
    ] = None,
    forget: Annotated[
        bool, typer.Option("--forget-strangers", help="Drop the images of strangers that it keeps.")
    ] = False,
    exclude: options.Exclude = None,
    threads: options.Threads = None,
) -> None:
    """Choose how many strangers may count as known.

    A recogniser calibrates itself after every change, so this is only for another share, or for real strangers. Those
    make it stricter if need be, and it keeps them. A plain index needs them.

    \b
    Examples:
      l1query calibrate people.l1q --false-accept 0.01
      l1query calibrate people.l1q --strangers visitors/
    """
    if strangers and forget:
        raise ValueError("give either --strangers or --forget-strangers")
    with edit(index_path, calibrates=True) as people:
        images: list[Any] | None = [] if forget else None
        if strangers:
            images = QueryFiles.of(people.index if people.is_plain else people, strangers, exclude).all(threads)
        share = next(share for share in (false_accept, people.report.false_accept, 0.05) if share is not None)
        with bar("calibrating") as report:
            people.calibrate(share, images, threads=threads, progress=report)
    tell_state(people)
    fit = "" if (limit := people.report.misfit_limit) is None else f" and a misfit below {limit:.3f}"
    say(f"Calibrated {index_path}: it takes a gap of {people.threshold:.3f}{fit} to be known")


def tune(
    index_file: options.IndexFile,
    queries: options.Queries,
    recall: Annotated[
        float, typer.Option(metavar="SHARE", help="How often the Cauchy method should find the true nearest.")
    ] = 0.99,
    exclude: options.Exclude = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    threads: options.Threads = None,
) -> None:
    """Tune the Cauchy method on example queries.

    It saves the cheapest sketch that reaches the recall in the index. Give it 100 queries or more.
    It is for a plain index, as `build --pixels` makes.

    \b
    Example:
      l1query tune people.l1q examples/ --recall 0.95
    """
    if index_file.is_dir():
        raise ValueError(f"{index_file} is a folder: name one index file, or one shard")
    with Index.edit(index_file) as index:
        if not len(index):
            raise ValueError(f"{index_file} has no labels")
        examples = QueryFiles.of(index, queries, exclude).all(threads)
        with bar("tuning") as report:
            chosen = index.tune(examples, recall, seed=seed, threads=threads, progress=report)
    try:
        if as_json:
            print_json({name: getattr(chosen, name) for name in chosen.__slots__})
        else:
            settings = f"dim {chosen.dim}, trials {chosen.trials}, candidates {chosen.candidates}"
            print(f"{settings}: recall {chosen.recall:.3f}")
        sys.stdout.flush()
    except OSError as error:
        # An error would say that nothing has changed.
        discard(sys.stdout)
        say(f"warning: cannot print the settings: {describe(error)}")
    say(f"Saved the sketch in {index_file}")
