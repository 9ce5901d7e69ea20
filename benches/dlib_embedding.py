"""dlib's face embedding, run by the Python that has dlib: `python dlib_embedding.py FACES.npz EMBEDDINGS.npz`.

The input has RGB images, and last a (left, top, width, height) box for each. In a small image, which is a crop, dlib's
own detector has the first say, since its landmarks expect its boxes.
"""

import importlib.util
import sys
import time
from pathlib import Path

import dlib
import numpy as np

if __name__ == "__main__":
    # The package itself needs an old setuptools to be imported.
    models = Path(importlib.util.find_spec("face_recognition_models").origin).with_name("models")
    landmarks = dlib.shape_predictor(str(models / "shape_predictor_5_face_landmarks.dat"))
    network = dlib.face_recognition_model_v1(str(models / "dlib_face_recognition_resnet_model_v1.dat"))
    *images, boxes = np.load(sys.argv[1]).values()
    embeddings, seconds, detector = [], [], dlib.get_frontal_face_detector()
    for image, (left, top, width, height) in zip(images, boxes.tolist(), strict=True):
        found = detector(image) if len(image) < 250 else []
        box = found[0] if found else dlib.rectangle(left, top, left + width, top + height)
        chip = dlib.get_face_chip(image, landmarks(image, box))
        started = time.perf_counter()
        embeddings.append(network.compute_face_descriptor(chip))
        seconds.append(time.perf_counter() - started)
    np.savez(sys.argv[2], embeddings=np.array(embeddings), seconds=seconds)
