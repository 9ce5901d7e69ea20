"""The recogniser: whom it names, whom it knows, and what it costs."""

import copy
from functools import partial
from itertools import product

import numpy as np
from l1query import Recognizer

from . import strangers, workloads
from .measure import at_least, at_most, duration, once, row, table
from .strangers import ODD
from .workloads import PHOTOGRAPHS, Array, Images

NAMED = {
    "AR sittings": 99,
    "AR sunglasses": 99,
    "AR scarves": 98,
    "AR, one image": 93,
    "Yale extreme": 98,
    "Yale, one image": 90,
    "ORL": 97,
    "Yale subset 3, block 60%": 95,
    "COIL-20": None,
}
# For one or two labels, and for more.
MEMBERS = {"Yale": (90, 98), "AR": (75, 90), "ORL": (60, 80), "COIL-20": (None, None)}


def enrol(images: Images, threads: int | None = None) -> Recognizer:
    return Recognizer.from_images(images.X, images.y, threads=threads)


def outcomes(people: Recognizer, asked: Images) -> tuple[Array, Array]:
    """For each query, 100 if it is named rightly, and 100 if it is also known."""
    who = people.recognize(asked.X)
    return 100 * (who.labels == asked.y), 100 * (who.known & (who.labels == asked.y))


def naming() -> None:
    table("Named rightly", "workload", "all people", "target", "held-out half alone", "all people, also known")
    for name, target in NAMED.items():
        gallery, asked = PHOTOGRAPHS[name]()
        named, known = outcomes(enrol(gallery), asked)
        held_out = outcomes(enrol(gallery.half(ODD)), asked.half(ODD))[0]
        row(name, *at_least(named.mean(), target, "%"), f"{held_out.mean():.1f}%", f"{known.mean():.1f}%")


def deciding() -> None:
    headings = "set", "labels", "strangers", "target", "members, named rightly", "target", "walls and objects"
    table("Known among held-out people, at `false_accept=0.05`: mean of 20 galleries", *headings)
    for name, size in product(MEMBERS, (1, 2, 5, 20)):
        size, shares = min(size, 10) if name == "COIL-20" else size, []
        for trial in strangers.trials(name, ODD, size, times=4):
            people, things = enrol(trial.enrolled), [*trial.walls, *(trial.objects if name != "COIL-20" else ())]
            let_in = [100 * people.recognize(images).known.mean() for images in (trial.strangers, things)]
            shares.append([*let_in, outcomes(people, trial.members)[1].mean()])
        others, junk, members = np.mean(shares, axis=0)
        cells = *at_most(others, 8 if size <= 2 else 6, "%"), *at_least(members, MEMBERS[name][size > 2], "%")
        row(name, size, *cells, at_most(junk, 1, "%")[0])


def misfiling() -> None:
    headings = "set", "misfiled", "set aside", "others set aside", "points lost by all", "by those who lost no image"
    table("Misfiled images: mean of 3 draws, on all people", *headings, "target")
    for name, every in product(("AR sittings", "ORL"), (20, 7)):
        (gallery, asked), rng, results = PHOTOGRAPHS[name](), np.random.default_rng(every), []
        clean, people = outcomes(enrol(gallery), asked)[1], np.unique(gallery.y)
        for _ in range(3):
            moved, labels = rng.permutation(len(gallery.y))[: len(gallery.y) // every], gallery.y.copy()
            labels[moved] = [rng.choice(people[people != label]) for label in labels[moved]]
            spoiled = enrol(Images(gallery.X, labels))
            caught = np.isin([note.name for note in spoiled.report.set_aside], [f"images[{at}]" for at in moved])
            lost = clean - outcomes(spoiled, asked)[1]
            results.append(
                [caught.sum(), (~caught).sum(), lost.mean(), lost[~np.isin(asked.y, gallery.y[moved])].mean()]
            )
        found, wronged, everyone, others = np.mean(results, axis=0)
        counts = f"{len(moved)}, 1 in {every}", f"{found:.1f}", f"{wronged:.1f}"
        row(name, *counts, f"{everyone:.1f}", *at_most(others, 3, ""))


def speed() -> None:
    table("The recogniser's speed on Yale at 42×48", "work", "measured", "target")
    gallery, asked = workloads.yale((48, 42)).alternate()
    enrolled = gallery[np.linspace(0, len(gallery.y) - 1, 1000).astype(int)]
    people, enrolling = enrol(enrolled), once(enrol, enrolled, 1)
    recognising = once(people.recognize, asked.X[:1000], threads=1)
    row("recognising one image among 38 labels", duration(recognising / 1000), "")
    work = f"enrolling 1,000 images ({duration(enrolling)}) over recognising 2,000"
    row(work, *at_most(enrolling / (2 * recognising), 1))
    add = partial(Recognizer.add, threads=1)
    adding = np.mean([once(add, copy.copy(people), asked.X[at], [asked.y[at]]) for at in range(0, 1000, 100)])
    row(f"adding one image ({duration(adding)}) over enrolling all again", *at_most(adding / enrolling, 0.2))


def main() -> None:
    naming()
    deciding()
    misfiling()
    speed()
