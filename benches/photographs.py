"""Misaligned crops and whole photographs, beside LBPH and dlib."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from l1query import Recognizer, read_image
from l1query._recognizer._faces import find_faces

from . import face_peers, workloads
from .measure import at_least, at_most, duration, each, number, row, table
from .recognizer import enrol, outcomes
from .strangers import ODD
from .workloads import PHOTOGRAPHS, Array, Images, moved

# The points that a share of misalignment may cost, or the rate that has to be left.
MAY_COST = {0.1: 2, 0.15: 5}
SCARVES = 93
# The pixels that LBPH gets of a detected face.
LBPH_SIDE = 100


def percent(right: Array | None) -> str:
    return "" if right is None else f"{100 * np.mean(right):.1f}%"


def _rows() -> Iterator[tuple[str, Images, Images, float]]:
    """Each one's title, gallery, queries and misalignment."""
    shares = {"Yale": [0.1, 0.15], "AR sittings": [0.1, 0.15], "AR scarves": [0.05], "COIL-20": [0.1]}
    for name in [*shares, "AR sunglasses", "AR, one image", "Yale extreme", "ORL"]:
        gallery, asked = PHOTOGRAPHS[name]()
        yield name, gallery, asked, 0
        for share in shares.get(name, ()):
            yield f"{name}, misaligned by {share:.0%}", gallery, moved(asked, share), share
    yield "ORL at its full size, 92×112", *workloads.orl().alternate(), 0
    gallery, asked = PHOTOGRAPHS["Yale extreme"]()
    yield "Yale extreme, misaligned by 10%", gallery, moved(asked, 0.1), 0
    for name in ("AR sittings", "AR, one image"):
        gallery, asked = PHOTOGRAPHS[name]()
        yield f"{name}, gallery and queries misaligned by 10%", moved(gallery, 0.1, 1), moved(asked, 0.1), 0


def crops() -> None:
    headings = "workload", "l1query", "target", "held-out half alone", "also known", "LBPH", "dlib"
    table("Crops named rightly", *headings)
    aligned = 0.0
    for title, gallery, asked, share in _rows():
        if not share:
            everyone, held_out = enrol(gallery), enrol(gallery.half(ODD))
        named, known = outcomes(everyone, asked)
        aligned, is_face = aligned if share else named.mean(), "COIL" not in title
        target = (
            None if not (share and is_face) else round(aligned - MAY_COST[share], 1) if share in MAY_COST else SCARVES
        )
        halves = outcomes(held_out, asked.half(ODD))[0] > 0, known > 0
        lbph = face_peers.named_by_lbph(gallery, asked.X) == asked.y
        dlib = face_peers.named_by_dlib(gallery, asked.X) == asked.y if is_face and face_peers.has_dlib() else None
        row(title, *at_least(named.mean(), target, "%"), *map(percent, (*halves, lbph, dlib)))


def shortlist() -> None:
    table("The shortlist against aligning to every label", "queries", "another label", "known as another label")
    for name, share in ("AR sittings", 0), ("AR sittings", 0.1), ("AR scarves", 0), ("AR scarves", 0.05):
        gallery, asked = PHOTOGRAPHS[name]()
        people, queries = enrol(gallery), moved(asked, share).X
        who, best = people.recognize(queries), people.recognize(queries, len(people)).labels
        title = name + (f", misaligned by {share:.0%}" if share else "")
        row(title, percent(who.labels != best), percent(who.known & (who.labels != best)))


def whole() -> None:
    """The peers get our detector's boxes, and a photograph without one counts as wrong for all."""
    photographs, places = workloads.caltech()
    detect = Recognizer.from_images(photographs.X[:1], [0], find="faces").recognize
    boxes = detect(photographs.X).boxes
    found, people = boxes[:, 2] > 0, photographs.y
    images = [read_image(path, color=True) for path in photographs.X]
    boxes[~found] = 0, 0, LBPH_SIDE, LBPH_SIDE
    cut = [
        cv2.getRectSubPix(image, (w, h), (x + w / 2, y + h / 2))
        for image, (x, y, w, h) in zip(images, boxes.tolist(), strict=True)
    ]
    faces = Images(
        np.array([cv2.resize(cv2.cvtColor(face, cv2.COLOR_RGB2GRAY), (LBPH_SIDE,) * 2) for face in cut]), people
    )
    embeddings = face_peers.embed(images, boxes)[0] if face_peers.has_dlib() else None

    def enrolled(chosen: Array) -> Recognizer:
        return Recognizer.from_images(photographs.X[chosen], people[chosen], find="faces")

    asked, is_odd = places >= 5, np.isin(people, np.unique(people)[ODD::2])
    headings = "images each", "l1query", "target", "held-out half alone", "also known", "LBPH", "dlib"
    table(f"Caltech, uncropped: {asked.sum()} queries, with a face found in {found[asked].sum()}", *headings)
    for count, target in (1, 96), (3, 99):
        chosen = (places < count) & found
        named, known = outcomes(enrolled(chosen), photographs[asked])
        held_out = outcomes(enrolled(chosen & is_odd), photographs[asked & is_odd])[0]
        peers = [face_peers.named_by_lbph(faces[chosen], faces.X[asked])]
        peers += (
            [] if embeddings is None else [face_peers.nearest(embeddings[chosen], people[chosen], embeddings[asked])]
        )
        lbph, dlib, *_ = *((labels == people[asked]) & found[asked] for labels in peers), None
        least = max(target, np.floor(1000 * lbph.mean()) / 10)
        row(count, *at_least(named.mean(), least, "%"), *map(percent, (held_out > 0, known > 0, lbph, dlib)))

    table(
        "Caltech, with half of the people as strangers",
        "enrolled, 3 images each",
        "members known",
        "target",
        "strangers known",
        "target",
    )
    for title, is_member in ("the held-out half", is_odd), ("the other half", ~is_odd):
        gallery = enrolled(is_member & (places < 3))
        members, strangers = (
            outcomes(gallery, photographs[asked & is_member])[1],
            gallery.recognize(photographs.X[~is_member]),
        )
        row(title, *at_least(members.mean(), 93, "%"), *at_most(100 * strangers.known.mean(), 6, "%"))


def speed() -> None:
    table("The recogniser's time, as a multiple of another's: means, one thread", "work", "measured", "target")
    gallery, asked = PHOTOGRAPHS["AR sittings"]()
    many = workloads.with_made_up_people(gallery, workloads.ar("plain", slice(7)), 1000)
    fifty, thousand = (partial(enrol(images).recognize, threads=1) for images in (gallery, many))
    for title, queries in ("AR sittings", asked.X), ("the same, misaligned by 10%", moved(asked, 0.1).X):
        calls = fifty, face_peers.lbph(gallery).predict, thousand
        ours, lbph, large = (float(np.mean(each(call, queries))) for call in calls)
        row(f"{title}, 50 labels ({duration(ours)}), over LBPH ({duration(lbph)})", *at_most(ours / lbph, 1))
        if face_peers.has_dlib():
            dlib = face_peers.embed(*face_peers.as_photographs(queries[:100]))[1]
            row(f"over dlib's embedding ({duration(dlib)})", *at_most(ours / dlib, 0.25))
        row(f"1,000 labels ({duration(large)}) over 50", *at_most(large / ours, 3))
    strangers = [cv2.resize(face, asked.X.shape[:0:-1]) for face in workloads.orl().X[::2]]
    ours, large = (float(np.mean(each(call, strangers))) for call in (fifty, thousand))
    row(f"strangers, 1,000 labels ({duration(large)}) over 50 ({duration(ours)})", f"{number(large / ours)}×", "")

    photographs, places = workloads.caltech()
    people = Recognizer.from_images(photographs.X[places < 3], photographs.y[places < 3], find="faces")
    paths = photographs.X[places >= 5]
    detecting = np.mean(each(lambda image: find_faces(image, image.shape, False), [read_image(path) for path in paths]))
    ours = np.mean(each(people.recognize, paths, threads=1)) - detecting
    work = f"a Caltech file: reading and naming ({duration(ours)}) over finding the face ({duration(detecting)})"
    row(work, *at_most(ours / detecting, 1))


def main() -> None:
    if not face_peers.has_dlib():
        print("\ndlib is left out: DLIB_PYTHON names no Python that has it.")
    crops()
    shortlist()
    whole()
    speed()
