"""Photographs in, names out."""

from ._described import Described, Settings, Sighting
from ._finding import Find
from ._recognizer import Recognizer, enrolled, read_source, window_of, write_recognizer
from ._report import Report, SetAside
from ._sources import Source, as_sources, source_of

__all__ = [
    "Described",
    "Find",
    "Recognizer",
    "Report",
    "SetAside",
    "Settings",
    "Sighting",
    "Source",
    "as_sources",
    "enrolled",
    "read_source",
    "source_of",
    "window_of",
    "write_recognizer",
]
