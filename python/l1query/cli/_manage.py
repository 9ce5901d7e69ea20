"""The commands that make, change and describe an index."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from .. import _enrolment, _storage
from .._folders import ImageFolder, composed
from .._index import Index, write_draft
from .._queries import Searchable
from .._text import counted, printable
from . import _options as options
from ._inputs import ArraySamples, QueryFiles, open_like, open_samples, report_skipped, summary
from ._opening import dask_client, open_index
from ._output import bar, describe, discard, print_json, say


def build(
    gallery: options.SamplesPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="INDEX", help="The file to write, or with --shards the folder.")
    ],
    rank: options.Rank = 9,
    size: options.SizeText = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    false_accept: Annotated[
        float, typer.Option(min=0, max=0.5, metavar="SHARE", help="The share of strangers that may count as known.")
    ] = 0.05,
    float32: Annotated[bool, typer.Option("--float32", help="Store the bases in half the space.")] = False,
    shards: Annotated[int | None, typer.Option(min=1, metavar="N", help="Build this many shards on Dask.")] = None,
    scheduler: options.Scheduler = None,
    force: Annotated[bool, typer.Option("--force", help="Replace INDEX if it exists.")] = False,
    threads: options.Threads = None,
) -> None:
    """Make an index from labelled images.

    With three labels or more, it also calibrates the threshold that tells strangers.

    \b
    Examples:
      l1query build photos/ -o people.l1q
      l1query build scans/ -o people.l1q --size 84x96 --exclude '*_dark*'
      l1query build flat/ -o people.l1q --label '^([a-z]+)_'
      l1query build photos/ -o people/ --shards 8
    """
    options.check_output(output)
    if output.exists() and output.is_dir() != bool(shards):
        raise ValueError(
            f"{output}: " + ("shards go in a folder, and this is a file" if shards else "this is a folder")
        )
    _check_free(output, force)
    if scheduler and not shards:
        raise ValueError("--scheduler needs --shards")
    source = open_samples(gallery.absolute() if shards else gallery, options.parse_size(size), exclude, label)
    dtype = np.float32 if float32 else np.float64

    if shards is None:
        # The lock is held throughout, so that a change that starts meanwhile is made to the new index.
        with _storage.transaction(output) as replacement:
            _check_free(output, force)
            index = Index([], dtype=dtype)
            index.scaled = source.scaled
            with bar("building") as report:
                _enrolment.enrol(index, source, source.groups, rank, threads, report)
            _calibrate(index, source, false_accept, threads)
            write_draft(index, replacement)
            _check_free(output, force)
        say(f"Wrote {output}: {_contents(index)}")
        return

    if not isinstance(source, ImageFolder):
        raise ValueError(f"--shards builds from a folder of images, and {gallery} is an array")
    from ..distributed import ShardedIndex, write_shards

    def calibrate(paths: list[Path]) -> float | None:
        with ShardedIndex(paths, client) as sharded:
            _calibrate(sharded, source, false_accept, threads)
            return sharded.threshold if sharded.calibrated else None

    with dask_client(scheduler, threads) as client, bar("building") as report:
        try:
            write_shards(source, output, shards, client, rank, dtype, force, report, calibrate)
        except FileExistsError:
            _check_free(output, force)
            raise
    say(f"Wrote {counted(shards, 'shard')} in {output}")


def _check_free(output: Path, force: bool) -> None:
    if force or not output.exists():
        return
    if output.is_dir():
        from ..distributed import is_taken

        if not is_taken(output):
            return
    raise ValueError(f"{output} already exists; use --force to replace it")


def _calibrate(index: Searchable, source: ImageFolder | ArraySamples, false_accept: float, threads: int | None) -> None:
    say(f"Read {summary(source.groups, source.shape)}")
    report_skipped(source)
    if len(index) < 3:
        say(f"Calibration needs three labels, so the threshold stays at its default of {index.threshold:g}")
        return
    with bar("calibrating") as report:
        count = _enrolment.calibrate(index, source, false_accept, threads, report)
    say(f"Calibrated on {count:,} of them: a gap of {index.threshold:.3f} lets in {100 * false_accept:g}% of strangers")


def _contents(index: Index) -> str:
    return f"{counted(len(index), 'label')}, rank {_ranks(index)}" if len(index) else "no labels"


def _ranks(index: Searchable) -> str:
    low, high = index.ranks.min(), index.ranks.max()
    return f"{low} to {high}" if high > low else str(low)


def _edit(path: Path) -> AbstractContextManager[Index]:
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name one index file, or one shard")
    return Index.edit(path)


def _as_index_labels(index: Index, names: Sequence[Any]) -> list[Any]:
    """Labels from a command line or a file, in the index's own kind."""
    if not len(index):
        return list(names)
    if index.labels.dtype.kind != "i":
        return [str(name) if str(name) in index else composed(str(name)) for name in names]
    return [int(name) if str(name).removeprefix("-").isdecimal() else name for name in names]


def add(
    index_file: options.IndexFile,
    gallery: options.SamplesPath,
    rank: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Basis vectors per label. By default, the index's highest.")
    ] = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    threads: options.Threads = None,
) -> None:
    """Add new labels to an index.

    A folder with images and no subfolders is one label, named after the folder. The threshold stays as it is.

    \b
    Examples:
      l1query add people.l1q newcomers/
      l1query add people.l1q photos/ada/
    """
    with _edit(index_file) as index:
        source = open_like(gallery, index.shape, index.scaled, exclude, label, own_label=True)
        names = _as_index_labels(index, list(source.groups))
        if len(set(names)) < len(names):
            raise ValueError(f"{gallery}: the index has int labels, and two of these names are the same number")
        if repeated := [name for name in names if name in index]:
            raise ValueError(f"{index_file} already has label {repeated[0]!r}: remove it first, or exclude it")
        groups: dict[Any, Sequence[Any]] = dict(zip(names, source.groups.values(), strict=True))
        with bar("adding") as report:
            _enrolment.enrol(index, source, groups, rank or int(index.ranks.max(initial=0)) or 9, threads, report)
    report_skipped(source)
    say(f"Added {summary(source.groups, source.shape)}. {index_file} now has {_contents(index)}")


def remove(
    index_file: options.IndexFile,
    labels: Annotated[list[str], typer.Argument(metavar="LABEL...", help="The labels to remove.")],
) -> None:
    """Remove labels from an index.

    \b
    Example:
      l1query remove people.l1q ada grace
    """
    with _edit(index_file) as index:
        before = len(index)
        index.remove(_as_index_labels(index, labels))
    say(f"Removed {counted(before - len(index), 'label')}. {index_file} now has {_contents(index)}")


def info(index_path: options.AnyIndex, as_json: options.Json = False, scheduler: options.Scheduler = None) -> None:
    """Describe an index.

    \b
    Examples:
      l1query info people.l1q
      l1query info people.l1q --json
    """
    with open_index(index_path, scheduler, None) as index:
        labels, shape = index.labels.tolist(), index.shape
        facts = {"labels": labels, "shape": shape, "scaled": index.scaled}
        facts |= {"threshold": index.threshold, "calibrated": index.calibrated}
        lines = {
            "labels": f"{len(labels):,}: {', '.join(map(str, labels[:8]))}{', …' if labels[8:] else ''}"
            if labels
            else "0",
            "size": f"{shape[1]}x{shape[0]}{', scaled' if index.scaled else ''}"
            if shape and len(shape) == 2
            else shape,
            "threshold": f"{index.threshold:.3f}, {'calibrated' if index.calibrated else 'the default'}",
        }
        facts |= {"ranks": index.ranks.tolist(), **(storage := index.storage)}
        lines["rank"] = _ranks(index) if labels else "none"
        lines |= {name: _show_storage(value) for name, value in storage.items()}
    if as_json:
        print_json(facts)
    else:
        print("\n".join(f"{name:<10} {printable(value)}" for name, value in lines.items()))


def _show_storage(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {setting}" for key, setting in value.items())
    return str(len(value) if isinstance(value, list) else f"{value:,}" if isinstance(value, int) else value or "none")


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

    \b
    Example:
      l1query tune people.l1q examples/ --recall 0.95
    """
    with _edit(index_file) as index:
        if not len(index):
            raise ValueError(f"{index_file} has no labels")
        files = QueryFiles(queries, index.shape or (), index.scaled, exclude)
        examples = [query.values for _, batch in files.batches(threads) for query in batch]
        if files.failures:
            raise typer.Exit(1)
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
