"""`l1query build`."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from numpy.typing import DTypeLike

from .. import _core, _enrolment, _storage
from .._executor import Call
from .._folders import ImageFolder
from .._index import Index, write_draft
from .._queries import Searchable
from .._recognizer import Recognizer, Settings, enrolled, write_recognizer
from .._text import counted
from . import _options as options
from ._inputs import ArraySamples, is_array_file, labelled_sources, open_samples, report_skipped, summary
from ._opening import dask_client
from ._output import bar, say, show_contents, tell_state


def build(
    gallery: options.SamplesPath,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="INDEX", help="The file to write, or with --shards the folder.")
    ],
    find: options.Find = None,
    color: options.Color = False,
    sheet: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", callback=options.with_suffix, help="Draw the aligned gallery, and what was set aside."
        ),
    ] = None,
    pixels: Annotated[
        bool, typer.Option("--pixels", help="Make a plain index of grey levels, as from an array, and no recogniser.")
    ] = False,
    rank: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Basis vectors per label, 9 by default. Implies --pixels.")
    ] = None,
    size: options.SizeText = None,
    exclude: options.Exclude = None,
    label: options.LabelPattern = None,
    false_accept: Annotated[float, options.false_accept()] = 0.05,
    float32: Annotated[
        bool, typer.Option("--float32", help="Store a plain index in half the space. A recogniser always is.")
    ] = False,
    shards: Annotated[int | None, typer.Option(min=1, metavar="N", help="Write this many shards.")] = None,
    scheduler: options.Scheduler = None,
    force: Annotated[bool, typer.Option("--force", help="Replace INDEX if it exists.")] = False,
    threads: options.Threads = None,
) -> None:
    """Make a recogniser from labelled images.

    It aligns them, names those that it sets aside, and says how many strangers and members it expects to be known.
    From an array, or with --pixels, it makes a plain index.

    \b
    Examples:
      l1query build crops/ -o people.l1q
      l1query build photos/ -o people.l1q --find faces --sheet gallery.png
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
    pixels, shape = pixels or rank is not None, options.parse_size(size)
    if (find or color or sheet) and (pixels or is_array_file(gallery)):
        raise ValueError(
            "--find, --color and --sheet are for a recogniser, and an array or --pixels makes a plain index"
        )
    if sheet:
        from .. import plot

        options.check_picture(sheet)
        if sheet.resolve() == output.resolve():
            raise ValueError(f"{sheet}: --sheet and --output name the same file")
    source = open_samples(gallery.absolute() if shards and pixels else gallery, shape, exclude, label)
    dtype = np.float32 if float32 else np.float64
    if isinstance(source, ImageFolder) and not pixels:
        settings = Settings(find, shape, color, false_accept)
        people = _build_recognizer(source, output, settings, shards, scheduler, force, threads)
        if sheet:
            plot.sheet(people).savefig(sheet)
            say(f"Wrote {sheet}")
    elif shards is None:
        _build_index(source, output, rank or 9, dtype, false_accept, force, threads)
    elif isinstance(source, ImageFolder):
        _build_index_shards(source, output, rank or 9, dtype, false_accept, shards, scheduler, force, threads)
    else:
        raise ValueError(f"--shards builds from a folder of images, and {gallery} is an array")


def _build_recognizer(
    source: ImageFolder,
    output: Path,
    settings: Settings,
    shards: int | None,
    scheduler: str | None,
    force: bool,
    threads: int | None,
) -> Recognizer:
    sources, labels = labelled_sources(source)
    with bar("building") as report:
        call = Call(threads, report)
        if shards is None:
            with _writing(output, force) as replacement:
                people = enrolled(Recognizer, sources, labels, settings, call, one_size=True)
                write_recognizer(people, replacement)
        else:
            from ..distributed import write_recognizer_shards

            with dask_client(scheduler, threads) if scheduler else nullcontext() as client, _if_taken(output, force):
                people = write_recognizer_shards(sources, labels, settings, call, output, shards, client, force)
    say(f"Read {counted(len(sources), 'image')} with {counted(len(source.groups), 'label')}")
    report_skipped(source)
    tell_state(people, people.report.set_aside)
    say(f"Wrote {output}: {show_contents(people)}" + (f", in {counted(shards, 'shard')}" if shards else ""))
    return people


def _build_index(
    source: ImageFolder | ArraySamples,
    output: Path,
    rank: int,
    dtype: DTypeLike,
    false_accept: float,
    force: bool,
    threads: int | None,
) -> None:
    with _writing(output, force) as replacement:
        index = Index([], dtype=dtype)
        index.scaled = source.scaled
        with bar("building") as report:
            _enrolment.enrol(index, source, source.groups, rank, threads, report)
        _calibrate(index, source, false_accept, threads)
        write_draft(index, replacement)
    say(f"Wrote {output}: {show_contents(index)}")


def _build_index_shards(
    source: ImageFolder,
    output: Path,
    rank: int,
    dtype: DTypeLike,
    false_accept: float,
    shards: int,
    scheduler: str | None,
    force: bool,
    threads: int | None,
) -> None:
    from ..distributed import ShardedIndex, write_shards

    def calibrate(paths: list[Path]) -> float | None:
        with ShardedIndex(paths, client) as sharded:
            _calibrate(sharded, source, false_accept, threads)
            return sharded.threshold if sharded.calibrated else None

    with dask_client(scheduler, threads) as client, bar("building") as report, _if_taken(output, force):
        write_shards(source, output, shards, client, rank, dtype, force, report, calibrate)
    say(f"Wrote {counted(shards, 'shard')} in {output}")


@contextmanager
def _writing(output: Path, force: bool) -> Iterator[_core.Replacement]:
    """The lock is held throughout, so that a change that starts meanwhile is made to the new file."""
    with _storage.transaction(output) as replacement:
        _check_free(output, force)
        yield replacement
        _check_free(output, force)


@contextmanager
def _if_taken(output: Path, force: bool) -> Iterator[None]:
    """Say in the command's own terms that another build has filled the folder."""
    try:
        yield
    except FileExistsError:
        _check_free(output, force)
        raise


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
    if len(index) < (fewest := 2 if len(source.shape) == 2 and min(source.shape) >= 5 else 3):
        say(f"Calibration needs {fewest} labels, so the threshold stays at its default of {index.threshold:g}")
        return
    with bar("calibrating") as report:
        count = _enrolment.calibrate(index, source, false_accept, threads, report)
    outcome = f"a gap of {index.threshold:.3f} lets in at most {100 * false_accept:g}% of strangers"
    say(f"Calibrated on {count:,} of them: {outcome}")
