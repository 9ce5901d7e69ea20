"""The core at other constants than its own, and the search among them."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import Any

import numpy as np
from l1query import _core
from l1query._executor import Call

from ..measure import row, table
from ..workloads import Array, Images

Values = dict[str, Any]
ALL_CORES = Call(None, None)


def defaults(section: str) -> Values:
    """The core's "alignment", "colour" or "rules"."""
    values: Values = json.loads(_core.Recognizer.default_constants())[section]
    return values


def tuned(people: _core.Recognizer, **sections: Values) -> _core.Recognizer:
    return people.tuned(json.dumps(sections))


def crops(people: _core.Recognizer, images: Iterable[Array]) -> list[_core.Crop]:
    """Each is named by its place."""
    return [people.crop(image, None, str(at)) for at, image in enumerate(images)]


def enrolled(gallery: Images, **sections: Values) -> _core.Recognizer:
    """In colour, if the images have it."""
    empty = tuned(_core.Recognizer(gallery.X.shape[1:3], None, gallery.X.ndim == 4, 0.05), **sections)
    people: _core.Recognizer = empty.add(crops(empty, gallery.X), gallery.y.tolist(), ALL_CORES)["recognizer"]
    return people


def search(
    title: str, start: Values, choices: Mapping[str, list[Any]], loss: Callable[[Values], float], least_gain: float
) -> Values:
    """One pass of a coordinate search. A fall in the `loss` below `least_gain` is noise, and moves nothing."""
    table(title, "constant", "value: loss")
    best, remembered = dict(start), cache(lambda text: loss(json.loads(text)))
    for name, values in choices.items():
        losses = [remembered(json.dumps(best | {name: value})) for value in values]
        row(name, ", ".join(f"{shown(value)}: {each:.1f}" for value, each in zip(values, losses, strict=True)))
        if min(losses) < remembered(json.dumps(best)) - least_gain:
            best[name] = values[int(np.argmin(losses))]
    return {name: best[name] for name in choices}


def shown(value: Any) -> str:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else [value]
    return " and ".join(f"{part:g}" for part in parts)


def compare(where: str, found: Values, present: Values) -> None:
    table(f"What the searches give for {where}", "constant", "value", "in the code, if that differs")
    for name, value in found.items():
        row(name, shown(value), "" if value == present[name] else f"**{shown(present[name])}**")
