"""Reading pictures. The libraries that decode them are imported on first use."""

from ._formats import may_be_picture, meant_as_picture
from ._picture import Levels, Size, checked_size, show_size
from ._reading import in_parallel, is_pillow, read_fitted, read_image

__all__ = [
    "Levels",
    "Size",
    "checked_size",
    "in_parallel",
    "is_pillow",
    "may_be_picture",
    "meant_as_picture",
    "read_fitted",
    "read_image",
    "show_size",
]
