"""Finding faces, by the Haar cascade that OpenCV ships. This needs the `faces` extra."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._errors import needs_extra
from .._images import Size

_CASCADE = "haarcascade_frontalface_alt2.xml"
# The pixels that a photograph is searched at, and the width of the smallest face there.
_MOST_PIXELS, _SMALLEST = 800_000, 32
# Where one face is wanted, those above this share of the shorter side are sought first, in a tenth of the time.
_LARGE, _CLEAR = 0.2, 1.4
# OpenCV reports the boxes that have this many votes. Below it, they would be grouped in another way.
_REPORTED = 3
# In degrees. The cascade misses a head that leans by more than about 15.
_TURNS = (0, 20, -20)
# The part of the cascade's square that is face and not background: left, top, width and height.
WINDOW = (0.1, 0.05, 0.8, 0.95)

_idle: SimpleQueue[Any] = SimpleQueue()


class Votes(NamedTuple):
    """Limits on the cascade's votes for a box. `make constants` searches for them on half of Caltech's people."""

    fewest: int = 6
    """For a face."""
    enough: int = 8
    """To look no further."""
    beside_best: float = 0.25
    """A box with less than this share of the best one's votes is a face only if it is sure."""
    sure: int = 15


class _Boxes(NamedTuple):
    boxes: NDArray[np.float64]
    votes: NDArray[Any]

    @property
    def most(self) -> int:
        return int(self.votes.max(initial=0))


def find_faces(grey: NDArray[Any], size: Size, every: bool) -> NDArray[np.float64]:
    """The (left, top, width, height) of each face, in pixels of `size`, from which `grey` may have been reduced.

    Without `every`, small faces are left out if there is a large one.
    """
    with cascade() as classifier:
        return Looks(classifier, grey, size).faces(every, Votes())


class Looks:
    """The ways to look at one photograph. Each is taken when it is first needed."""

    def __init__(self, classifier: Any, grey: NDArray[Any], size: Size) -> None:
        import cv2

        if grey.dtype != np.uint8:
            grey = grey - min(float(grey.min()), 0.0)
            grey = np.rint(grey * (255 / (float(grey.max()) or 1))).astype(np.uint8)
        self._classifier, self._factor = classifier, min(1.0, math.sqrt(_MOST_PIXELS / (size[0] * size[1])))
        height, width = (max(round(self._factor * side), 1) for side in size)
        self._image = cv2.resize(np.ascontiguousarray(grey), (width, height), interpolation=cv2.INTER_AREA)
        self._taken: dict[int | None, _Boxes] = {}
        self._large = max(round(_LARGE * min(height, width)), _SMALLEST)

    def faces(self, every: bool, limits: Votes) -> NDArray[np.float64]:
        found = self._look(_SMALLEST if every else self._large)
        # A face near that size has lost the votes of smaller boxes, and so would get another box than among all.
        if not np.any((found.votes >= limits.enough) & (found.boxes[:, 2] > _CLEAR * self._large)):
            found = self._look(_SMALLEST)
        if found.most < limits.enough and self._look(None).most > max(found.most, limits.fewest):
            found = self._look(None)
        return (
            found.boxes[found.votes >= max(limits.fewest, min(limits.sure, limits.beside_best * found.most))]
            / self._factor
        )

    def _look(self, smallest: int | None) -> _Boxes:
        """For faces from the `smallest` width up, or else for hard ones."""
        if smallest not in self._taken:
            self._taken[smallest] = self._hard_ones() if smallest is None else self._detected(self._image, smallest)
        return self._taken[smallest]

    def _hard_ones(self) -> _Boxes:
        """For a face that is dark, that leans, or that fills the picture: the boxes at the turn with the most votes."""
        import cv2

        bright, (height, width) = (255 * np.sqrt(self._image / 255)).astype(np.uint8), self._image.shape
        margin, looks = round(_LARGE * min(height, width)), []
        for turn in _TURNS:
            matrix = cv2.getRotationMatrix2D((width / 2, height / 2), turn, 1)
            matrix[:, 2] += margin
            wider = cv2.warpAffine(
                bright, matrix, (width + 2 * margin, height + 2 * margin), borderMode=cv2.BORDER_REPLICATE
            )
            boxes, votes = self._detected(wider, self._large)
            centres = (boxes[:, :2] + boxes[:, 2:] / 2 - matrix[:, 2]) @ matrix[:, :2]
            inside = ((centres >= 0) & (centres < (width, height))).all(axis=1)
            looks.append(_Boxes(np.hstack([centres - boxes[:, 2:] / 2, boxes[:, 2:]])[inside], votes[inside]))
        return max(looks, key=lambda look: look.most)

    def _detected(self, image: NDArray[Any], smallest: int) -> _Boxes:
        boxes, votes = self._classifier.detectMultiScale2(image, 1.1, _REPORTED - 1, minSize=(smallest, smallest))
        return _Boxes(np.reshape(boxes, (-1, 4)).astype(np.float64), np.ravel(votes))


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
