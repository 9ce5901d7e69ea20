"""Exact nearest-subspace search in the ℓ¹ norm, and the fast ℓ¹ regression solver under it."""

import os as _os

from . import theory
from ._core import Fit, __version__, lad, set_simd_level, simd_level, simd_levels
from ._errors import ConfusionWarning, ImageError, IndexFileError, SetAsideWarning, SolverError, UnknownLabelError
from ._folders import load_images
from ._images import read_image
from ._index import Index
from ._recognizer import Recognizer, Report, SetAside
from ._results import Comparison, Explanation, Hits, Recognition, SketchSettings, Stats, Tuning

__all__ = [
    "Comparison",
    "ConfusionWarning",
    "Explanation",
    "Fit",
    "Hits",
    "ImageError",
    "Index",
    "IndexFileError",
    "Recognition",
    "Recognizer",
    "Report",
    "SetAside",
    "SetAsideWarning",
    "SketchSettings",
    "SolverError",
    "Stats",
    "Tuning",
    "UnknownLabelError",
    "__version__",
    "lad",
    "load_images",
    "read_image",
    "set_simd_level",
    "simd_level",
    "simd_levels",
    "theory",
]

if _level := _os.environ.get("L1QUERY_SIMD"):
    set_simd_level(_level)
