"""The other face recognisers: OpenCV's LBPH, and dlib's embedding with the nearest gallery image."""

import hashlib
import os
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from .workloads import Array, Images

cv2.setNumThreads(1)
_embedded: dict[bytes, Array] = {}


def lbph(gallery: Images) -> Any:
    """At its defaults."""
    model = cv2.face.LBPHFaceRecognizer_create()
    model.train(list(as_bytes(gallery.X)), np.unique(gallery.y, return_inverse=True)[1].astype(np.int32))
    return model


def named_by_lbph(gallery: Images, queries: Array) -> Array:
    model = lbph(gallery)
    return np.unique(gallery.y)[[model.predict(query)[0] for query in as_bytes(queries)]]


def as_bytes(images: Array) -> Array:
    return images if images.dtype == np.uint8 else np.rint(255 * images / images.max()).astype(np.uint8)


def has_dlib() -> bool:
    return os.path.isfile(os.environ.get("DLIB_PYTHON", ""))


def embed(images: Sequence[Array], boxes: Array) -> tuple[Array, float]:
    """The embeddings of RGB `images`, and the mean seconds of the network alone."""
    with tempfile.TemporaryDirectory() as folder:
        given, made = Path(folder, "faces.npz"), Path(folder, "embeddings.npz")
        np.savez(given, *images, boxes)
        script = Path(__file__).with_name("dlib_embedding.py")
        subprocess.run([os.environ["DLIB_PYTHON"], "-I", script, given, made], check=True)
        with np.load(made) as results:
            return results["embeddings"], float(results["seconds"].mean())


def as_photographs(crops: Array) -> tuple[list[Array], Array]:
    """Crops as dlib expects faces: larger, in RGB and with room around them. And a square box for each."""
    side, own = 120, float(np.mean(crops.shape[1:]))
    framed = [np.pad(crop, round(own / 4), "edge") for crop in as_bytes(crops)]
    framed = [cv2.resize(image, None, fx=side / own, fy=side / own) for image in framed]
    height, width = framed[0].shape
    box = [(width - side) // 2, (height - side) // 2, side, side]
    return [np.dstack([image] * 3) for image in framed], np.array([box] * len(crops))


def nearest(embeddings: Array, labels: Array, queries: Array) -> Array:
    return labels[((embeddings**2).sum(1) - 2 * queries @ embeddings.T).argmin(1)]


def named_by_dlib(gallery: Images, queries: Array) -> Array:
    def embeddings(crops: Array) -> Array:
        key = hashlib.sha1(crops.tobytes()).digest()
        if key not in _embedded:
            _embedded[key] = embed(*as_photographs(crops))[0]
        return _embedded[key]

    return nearest(embeddings(gallery.X), gallery.y, embeddings(queries))
