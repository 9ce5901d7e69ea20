"""Print every figure as a Markdown table, beside its target: `python -m benches [SECTION ...]`."""

import sys
import warnings

import l1query

from . import (
    cauchy,
    cluster,
    damaged,
    front_ends,
    photographs,
    quantiles,
    recognition,
    recognizer,
    regression,
    search,
    storage,
)

SECTIONS = {
    "regression": regression.main,
    "quantiles": quantiles.main,
    "every-kind": quantiles.every_kind,
    "search": search.main,
    "patches": search.patches,
    "storage": storage.main,
    "recognition": recognition.main,
    "recognizer": recognizer.main,
    "photographs": photographs.main,
    "damaged": damaged.main,
    "cauchy": cauchy.main,
    "front-ends": front_ends.main,
    "cluster": cluster.main,
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"no such section: {', '.join(unknown)}. Choose from {', '.join(SECTIONS)}")
    warnings.simplefilter("ignore")
    print(f"l1query {l1query.__version__}, {l1query.simd_level()}")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
