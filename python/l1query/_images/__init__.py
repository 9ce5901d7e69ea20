"""Reading pictures. The libraries that decode them are imported on first use."""

from ._formats import may_be_picture, meant_as_picture
from ._picture import Levels, Size, as_levels, checked_size, show_size
from ._reading import in_parallel, is_pillow, pillow_images, read_fitted, read_image, read_pictures, read_reduced

__all__ = [
    "Levels",
    "Size",
    "as_levels",
    "checked_size",
    "in_parallel",
    "is_pillow",
    "may_be_picture",
    "meant_as_picture",
    "pillow_images",
    "read_fitted",
    "read_image",
    "read_pictures",
    "read_reduced",
    "show_size",
]
