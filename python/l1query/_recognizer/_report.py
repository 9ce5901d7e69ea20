"""What a recogniser says of its gallery."""

import math
from dataclasses import dataclass
from typing import Literal

from .._text import counted


@dataclass(frozen=True, slots=True)
class SetAside:
    """An image that is not used."""

    name: str
    """Its path as it was given, or its place, as in `images[3]`."""
    label: int | str
    """What it was filed under."""
    reason: Literal["blank", "duplicate", "misfiled", "unlike", "faceless", "crowded"]
    other: int | str | None
    """The label that it looks like, or that its twin has."""
    twin: str | None
    """The name of the image that it is a copy of."""

    def __str__(self) -> str:
        is_repeat = (self.twin, self.other) == (self.name, self.label)
        filed = "given as a stranger" if self.label == self.other else f"filed under {self.label!r}"
        cause = {
            "blank": "it is blank, or mostly noise",
            "duplicate": "it is enrolled already" if is_repeat else f"it is a copy of {self.twin}",
            "misfiled": f"it is {filed}, but looks like {self.other!r}",
            "unlike": f"it is unlike the rest of {self.label!r}. For a new view, add two such images together",
            "faceless": "no face was found in it",
            "crowded": "several faces were found in it. Crop it to the one that is meant",
        }
        return f"{self.name}: {cause[self.reason]}"


@dataclass(frozen=True, slots=True)
class Report:
    """The state of a recogniser's gallery. Printing it gives sentences."""

    images: int | None
    """The images in use, or None for a plain index, which keeps none."""
    strangers: int = 0
    """The images of real strangers that it keeps."""
    false_accept: float | None = None
    """The share of strangers that it may let in."""
    strangers_known: float | None = None
    """The share that it expects to let in, or None if the images are too few to tell."""
    members_known: float | None = None
    """The share of members' new images that it expects to name and know, or None likewise."""
    set_aside: tuple[SetAside, ...] = ()
    confused: tuple[tuple[int | str, int | str], ...] = ()
    """Pairs of labels that it cannot tell apart, as one person under two names."""
    color: bool = False
    """Whether it compares colours."""
    finds: bool = False
    """Whether it has a detector."""
    misfit_limit: float | None = None
    """An image is known only if its misfit is below this. Its gap has to reach the threshold too."""

    def expectations(self) -> list[str]:
        """A sentence on strangers, and one on members."""
        if self.false_accept is None:
            return ["A plain index keeps no images, so it cannot tell how many strangers or members will be known"]
        probes = max(20, math.ceil(1 / max(self.false_accept, 1 / 300)))
        strangers = f"Strangers let in: at most {100 * self.false_accept:g}% asked, and "
        return [
            strangers + _estimate(self.strangers_known, f"{probes} images, of five labels or of real strangers"),
            "Members known: " + _estimate(self.members_known, "20 images in labels that have two or more"),
        ]

    def doubts(self) -> list[str]:
        """A sentence on each pair of labels that it confuses, and last one on the options that may be missing."""
        lines = [
            f"{a!r} and {b!r} look alike, so they may be mixed up or not known. Are they one?" for a, b in self.confused
        ]
        strays = [note.reason for note in self.set_aside if note.other not in (None, note.label)]
        options = [] if self.color else ["If labels differ only in colour, build with color=True or --color."]
        options += (
            [] if self.finds else ['If the images are whole photographs, build with find="faces" or --find faces.']
        )
        is_muddled = lines or "duplicate" in strays or len(strays) >= max(2, (self.images or 0) / 10)
        return [*lines, " ".join(options)] if is_muddled and options else lines

    def sentences(self) -> list[str]:
        """All that it has to say."""
        lines = [] if self.images is None else [f"{counted(self.images, 'image')} in use"]
        lines += [f"{counted(self.strangers, 'image')} of strangers kept for calibration"] if self.strangers else []
        return [*lines, *self.expectations(), *(f"Set aside {note}" for note in self.set_aside), *self.doubts()]

    def __str__(self) -> str:
        return "\n".join(self.sentences())


def _estimate(share: float | None, needed: str) -> str:
    return f"too few images to tell; that takes at least {needed}" if share is None else f"about {share:.1%} expected"
