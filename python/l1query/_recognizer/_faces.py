"""Finding faces, by the Haar cascade that OpenCV ships. This needs the `faces` extra."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._errors import needs_extra
from .._images import Size

_CASCADE = "haarcascade_frontalface_alt2.xml"
# The pixels that a photograph is searched at, and the width of the smallest face there.
_MOST_PIXELS, _SMALLEST = 800_000, 32
# Where one face is wanted, those above this share of the shorter side are sought first, in a tenth of the time.
_LARGE, _CLEAR = 0.2, 1.4
# The cascade's votes for a box: the fewest for a face, enough to look no further, and enough beside any other face.
# On the Caltech photographs a face has a median of 65, and few other boxes have over 5.
_FEWEST, _ENOUGH, _SURE = 4, 8, 15
# A box with less than this share of the best one's votes is a face only if it is sure.
_BESIDE_BEST = 0.25
# In degrees. The cascade misses a head that leans by more than about 15.
_TURNS = (0, 20, -20)
# The part of the cascade's square that is face and not background: left, top, width and height.
WINDOW = (0.1, 0.05, 0.8, 0.95)

_idle: SimpleQueue[Any] = SimpleQueue()


def find_faces(grey: NDArray[Any], size: Size, every: bool) -> NDArray[np.float64]:
    """The (left, top, width, height) of each face, in pixels of `size`, from which `grey` may have been reduced.

    Without `every`, small faces are left out if there is a large one.
    """
    with cascade() as classifier:
        import cv2

        if grey.dtype != np.uint8:
            grey = grey - min(float(grey.min()), 0.0)
            grey = np.rint(grey * (255 / (float(grey.max()) or 1))).astype(np.uint8)
        factor = min(1.0, math.sqrt(_MOST_PIXELS / (size[0] * size[1])))
        height, width = (max(round(factor * side), 1) for side in size)
        small = cv2.resize(np.ascontiguousarray(grey), (width, height), interpolation=cv2.INTER_AREA)
        large = max(round(_LARGE * min(height, width)), _SMALLEST)
        boxes, votes = _detected(classifier, small, _SMALLEST if every else large)
        # A face near that size has lost the votes of smaller boxes, and so would get another box than among all.
        if not every and large > _SMALLEST and not np.any((votes >= _ENOUGH) & (boxes[:, 2] > _CLEAR * large)):
            boxes, votes = _detected(classifier, small, _SMALLEST)
        if votes.max(initial=0) < _ENOUGH:
            more_boxes, more_votes = _second_look(classifier, small, large)
            if more_votes.max(initial=0) > max(votes.max(initial=0), _FEWEST):
                boxes, votes = more_boxes, more_votes
    return boxes[votes >= min(_SURE, _BESIDE_BEST * votes.max(initial=0))] / factor


def _detected(classifier: Any, image: NDArray[Any], smallest: int) -> tuple[NDArray[np.float64], NDArray[Any]]:
    boxes, votes = classifier.detectMultiScale2(image, 1.1, _FEWEST - 1, minSize=(smallest, smallest))
    return np.reshape(boxes, (-1, 4)).astype(np.float64), np.ravel(votes)


def _second_look(classifier: Any, image: NDArray[Any], smallest: int) -> tuple[NDArray[np.float64], NDArray[Any]]:
    """For a face that is dark, that leans, or that fills the picture: the boxes at the turn with the most votes."""
    import cv2

    bright, (height, width) = (255 * np.sqrt(image / 255)).astype(np.uint8), image.shape
    margin, looks = round(_LARGE * min(height, width)), []
    for turn in _TURNS:
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1)
        matrix[:, 2] += margin
        wider = cv2.warpAffine(
            bright, matrix, (width + 2 * margin, height + 2 * margin), borderMode=cv2.BORDER_REPLICATE
        )
        boxes, votes = _detected(classifier, wider, smallest)
        centres = (boxes[:, :2] + boxes[:, 2:] / 2 - matrix[:, 2]) @ matrix[:, :2]
        inside = ((centres >= 0) & (centres < (width, height))).all(axis=1)
        looks.append((np.hstack([centres - boxes[:, 2:] / 2, boxes[:, 2:]])[inside], votes[inside]))
    return max(looks, key=lambda look: look[1].max(initial=0))


@contextmanager
def cascade() -> Iterator[Any]:
    """A classifier for this thread alone: one keeps its state between calls."""
    try:
        classifier = _idle.get_nowait()
    except Empty:
        with needs_extra("faces", "opencv-contrib-python-headless"):
            import cv2

            # From version 5 on, the other wheels of OpenCV have no cascades.
            path = Path(cv2.__file__).with_name("data") / _CASCADE
            if not (hasattr(cv2, "CascadeClassifier") and path.is_file()):
                raise ImportError(f"this OpenCV has no {_CASCADE}") from None
        # OpenCV cannot open every path that Python can.
        stored = cv2.FileStorage(path.read_text(), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        (classifier := cv2.CascadeClassifier()).read(stored.getFirstTopLevelNode())
    yield classifier
    _idle.put(classifier)
