"""Sets the constants of src/recognize/describe/ and src/recognize/recognizer/constants.rs.

It uses only the people at even positions of each set, so that the others can test the result. Each step starts from
the defaults of `Description`, `Outline` and `Rule`, which are the values in Rust. If a search gives another value,
change it in both places and run this again.
"""

from ..measure import row, table
from . import limits, naming, screening

WITHOUT_CONSTANT = {"curve_power", "line_weight", "motions", "grey_weight"}


def main() -> None:
    found = naming.search_description() | naming.search_tie_break() | limits.search_priors()
    table(
        "What the searches give. The tables below are for the constants that are read off by eye", "constant", "value"
    )
    for name, value in found.items():
        row(f"{name.replace('_', ' ')}, in the code" if name in WITHOUT_CONSTANT else name.upper(), f"{value:g}")

    limits.show_stand_ins()
    limits.show_objects()
    screening.show_blanks()
    screening.show_copies()
    screening.show_rightly_filed()
    screening.show_claims()
    screening.show_unlike()


if __name__ == "__main__":
    main()
