"""Sets the recogniser's constants, but for those of alignment: `python -m benches.constants.recognizer [PART ...]`.

It uses only the people at even positions of each set, so that the others can test the result, and drawn parts. If a
search gives another value than the code has, change that and run this again. The description and the outlines are
searched on a model, whose defaults are the values in Rust. All else runs the core itself.
"""

import sys
from dataclasses import asdict

from . import colour, detector, limits, naming, screening
from .description import CURRENT, Outline
from .search import compare, defaults


def _description() -> None:
    compare("the description", naming.search_description(), asdict(CURRENT))
    compare("breaking a tie", naming.search_tie_break(), asdict(Outline()) | naming.TIE_LIMITS)
    screening.show_blanks()


PARTS = {
    "description": _description,
    "limits": lambda: compare("who is known", limits.search_limits(), defaults("rules")),
    "screening": lambda: compare("screening", screening.search_screening(), defaults("rules")),
    "colour": colour.main,
    "detector": detector.main,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
