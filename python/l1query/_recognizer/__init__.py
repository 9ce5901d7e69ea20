"""Photographs in, names out."""

from ._described import Described
from ._recognizer import Recognizer, enrolled, read_source, write_recognizer
from ._report import Report, SetAside
from ._sources import Source, as_sources, source_of

__all__ = [
    "Described",
    "Recognizer",
    "Report",
    "SetAside",
    "Source",
    "as_sources",
    "enrolled",
    "read_source",
    "source_of",
    "write_recognizer",
]
