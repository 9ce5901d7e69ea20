"""Arguments and options that several commands have."""

import glob
import os
import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from .._images import Size


def expanded(paths: list[Path]) -> list[Path]:
    """The files that patterns such as *.png stand for. Elsewhere than on Windows, the shell has done this."""
    if sys.platform == "win32":
        matches = ([] if path.exists() else sorted(glob.glob(str(path), recursive=True)) for path in paths)
        paths = [Path(name) for path, names in zip(paths, matches, strict=True) for name in names or [str(path)]]
    return paths


def with_suffix(path: Path | None) -> Path | None:
    """The name that Matplotlib will write, which adds a suffix where there is none."""
    if path is None or os.path.splitext(path)[1][1:]:
        return path
    return Path(f"{str(path).rstrip('.')}.png")


SamplesPath = Annotated[
    Path,
    typer.Argument(metavar="GALLERY", help="A folder with a subfolder of images per label, or a .npz or .npy file."),
]
IndexFile = Annotated[Path, typer.Argument(metavar="INDEX", help="An index file.")]
AnyIndex = Annotated[
    Path, typer.Argument(metavar="INDEX", help="A recogniser or a plain index: a file, or a folder of shards.")
]
Queries = Annotated[
    list[Path],
    typer.Argument(metavar="QUERY...", callback=expanded, help="Image files, folders of them, or .npy or .npz files."),
]
Rank = Annotated[int, typer.Option(min=1, metavar="N", help="Basis vectors per label.")]
SizeText = Annotated[
    str | None,
    typer.Option(
        "--size", metavar="WxH", help="Stretch every image to these proportions. A plain index also takes this size."
    ),
]
Exclude = Annotated[
    list[str] | None, typer.Option(metavar="GLOB", help="Pass over matching files and folders. May be repeated.")
]
LabelPattern = Annotated[
    str | None,
    typer.Option(
        "--label",
        metavar="REGEX",
        help="Search each file's name for its label: group 1 if there is one, else the whole match.",
    ),
]
Find = Annotated[
    Literal["faces"] | None, typer.Option(help="Find the faces in whole photographs. Without it, images are crops.")
]
Color = Annotated[bool, typer.Option("--color", help="Compare colours too, for objects that differ in colour.")]
Threads = Annotated[int | None, typer.Option(min=1, metavar="N", help="Threads to use. By default, every core.")]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A Dask scheduler for the shards. By default, this machine searches them."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Plot = Annotated[
    Path | None,
    typer.Option(metavar="FILE", callback=with_suffix, help="Also draw the result, as .png, .svg or .pdf."),
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Seed for whatever is random.")]


def false_accept(more: str = "") -> Any:
    return typer.Option(min=0, max=0.5, metavar="SHARE", help=f"The share of strangers that may count as known.{more}")


def parse_size(text: str | None) -> Size | None:
    """The (height, width) that `--size` gives."""
    if text is None:
        return None
    if not (match := re.fullmatch(r"\s*(\d+)\s*[xX×]\s*(\d+)\s*", text)):
        raise ValueError(f"--size must be WIDTHxHEIGHT in pixels, such as 84x96, not {text!r}")
    return int(match[2]), int(match[1])


def check_output(path: Path) -> None:
    """Fail now, not after the work, if there is nowhere to write `path`."""
    if not path.absolute().parent.is_dir():
        raise ValueError(f"{path}: its folder does not exist")


def check_picture(path: Path) -> None:
    """The same for a picture, which also needs a format that Matplotlib has."""
    from matplotlib.backend_bases import FigureCanvasBase

    check_output(path)
    if path.is_dir() or path.suffix[1:].lower() not in FigureCanvasBase.get_supported_filetypes():
        raise ValueError(f"{path}: a picture must be a file that ends in .png, .svg or .pdf")
