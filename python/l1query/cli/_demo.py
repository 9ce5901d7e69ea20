"""`l1query demo`."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._baseline import L2Scan
from .._errors import SetAsideWarning
from .._index import Index
from .._recognizer import Recognizer
from .._synthetic import add_block, add_noise, misaligned, render_objects
from . import _options as options
from ._output import Table, say

_OBJECTS, _ENROLLED, _ASKED, _SIDE = 20, 24, 10, 64


def demo(plot: options.Plot = None, seed: options.Seed = 0) -> None:
    """See l1 name damaged and misaligned views that l2 gets wrong.

    It renders matt objects under many lights, so it needs no download.

    \b
    Examples:
      l1query demo
      l1query demo --plot demo.png
    """
    if plot:
        from ..plot import examples

        options.check_output(plot)
    rng = np.random.default_rng(seed)
    views = render_objects(_OBJECTS, _ENROLLED + _ASKED, _SIDE, rng)
    names = np.array([f"object {number + 1}" for number in range(_OBJECTS)])
    gallery = views[:, :_ENROLLED].reshape(-1, _SIDE, _SIDE), np.repeat(names, _ENROLLED)
    index = Index.from_samples(*gallery)
    with warnings.catch_warnings(action="ignore", category=SetAsideWarning):
        people = Recognizer.from_images(*gallery)
    clean, truth = views[:, _ENROLLED:].reshape(-1, _SIDE, _SIDE), np.repeat(names, _ASKED)
    say(f"Enrolled {_OBJECTS} objects from {_ENROLLED} lights each. Of {len(clean)} new views, named right:")

    damaged = {
        "none": clean,
        "60% of pixels noise": add_noise(clean, 0.6, rng),
        "30% covered": add_block(clean, 0.3, rng),
        "misaligned by 10%": misaligned(clean, 0.1, rng),
    }
    scan = L2Scan(index)
    methods: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
        "l2": lambda queries: np.array([scan.nearest(query) for query in queries]),
        "l1": index.nearest,
        "l1 + recognize": lambda queries: index.recognize(queries).labels,
        "recognizer": lambda queries: people.recognize(queries).labels,
    }
    right = {damage: [name(queries) == truth for name in methods.values()] for damage, queries in damaged.items()}
    rows = [[damage, *(f"{np.mean(answers):.1%}" for answers in right[damage])] for damage in damaged]
    Table("damage", *methods, numeric=list(methods)).print(rows)

    if plot:
        # For each kind of damage, views of three objects that ℓ² gets wrong and l1query gets right.
        shown = []
        for damage in list(damaged)[1:]:
            wrong = np.flatnonzero(~right[damage][0] & right[damage][3 if "misaligned" in damage else 2])
            firsts = wrong[np.unique(truth[wrong], return_index=True)[1]]
            judge = partial(_by_recognizer, people) if "misaligned" in damage else partial(_by_l1, index)
            shown += [(damaged[damage][at], truth[at], judge) for at in rng.permutation(firsts)[:3]]
        examples(
            {
                "query": [(query, f"is {name}", None) for query, name, _ in shown],
                "ℓ²": [_by_l2(index, scan, query, name) for query, name, _ in shown],
                "l1query": [judge(query, name) for query, name, judge in shown],
            }
        ).savefig(plot)
        say(f"Wrote {plot}")


def _by_l2(index: Index, scan: L2Scan, query: NDArray[Any], truth: str) -> tuple[NDArray[Any], str, bool]:
    basis = index.basis(label := scan.nearest(query))
    return _judged(np.tensordot(np.tensordot(basis, query, 2), basis, 1), label, truth)


def _by_l1(index: Index, query: NDArray[Any], truth: str) -> tuple[NDArray[Any], str, bool]:
    who = index.recognize(query)
    return _judged(index.explain(query, who.labels, mask=who.masks).reconstruction, who.labels, truth)


def _by_recognizer(people: Recognizer, query: NDArray[Any], truth: str) -> tuple[NDArray[Any], str, bool]:
    label = people.recognize(query).labels
    return _judged(query.mean() * people.compare(query, label).fit, label, truth)


def _judged(reconstruction: NDArray[Any], label: str, truth: str) -> tuple[NDArray[Any], str, bool]:
    return reconstruction, f"{label} {'✓' if label == truth else '✗'}", label == truth
