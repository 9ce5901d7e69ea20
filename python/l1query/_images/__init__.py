"""Reading pictures. The libraries that decode them are imported on first use."""

from ._formats import may_be_picture, meant_as_picture
from ._picture import Levels, Size, checked_size, show_size
from ._reading import in_parallel, pillow_images, read_fitted, read_image, read_pictures

__all__ = [
    "Levels",
    "Size",
    "checked_size",
    "in_parallel",
    "may_be_picture",
    "meant_as_picture",
    "pillow_images",
    "read_fitted",
    "read_image",
    "read_pictures",
    "show_size",
]
