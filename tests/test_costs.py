"""Inputs whose time or memory once ran away. The benchmarks have the timings."""

import sys

import numpy as np
import pytest
from helpers import assert_matches_scan, run_python
from l1query import Index


def test_half_of_a_large_gallery(rng):
    assert_matches_scan(Index(rng.normal(size=(30_000, 1, 8))), rng.normal(size=8), 15_000)


def test_default_labels_go_on_from_the_highest(rng):
    index, basis = Index(rng.normal(size=(3, 1, 8)), [-9, 7, 2]), rng.normal(size=(1, 1, 8))
    for removed, expected in [([], 8), ([2], 9), ([9, 8], 8), ([8, 7], 0)]:
        index.remove(removed)
        index.add(basis)
        assert index.labels[-1] == expected


def test_one_long_label_does_not_widen_the_rest(rng):
    names = ["x" * 4096, *map(str, range(5000))]
    index = Index(rng.normal(size=(len(names), 1, 8)), names)
    for labels in (index.labels, index.search(np.ones(8), len(names)).labels):
        assert (sorted(labels), labels.nbytes < 100 * len(names)) == (sorted(names), True)
    assert index.search(np.ones((2, 8)), among=names[:3]).labels.dtype.kind == "U"


GREEDY_CALLS = {
    "large subspaces": "l1query.Index(np.broadcast_to(rng.normal(size=(5, 10**5)), (10**5, 5, 10**5)))",
    "small subspaces": "l1query.Index(np.broadcast_to(rng.normal(size=(1, 20)), (10**6, 1, 20)))",
    "samples": "l1query.Index.from_samples(np.broadcast_to(rng.normal(size=4000), (4000, 4000)), [0] * 4000)",
    "distances": "index.distances(np.broadcast_to(query, (10**6, 8)))",
    "search": "index.search(np.broadcast_to(query, (10**8, 8)))",
    "search for all": "index.search(np.zeros((10**5, 8)), k=1000)",
    "recognize": "wide.recognize(np.broadcast_to(0, (10**5, 10**5)))",
    "many columns": "l1query.lad(rng.normal(size=(1000, 2)), np.broadcast_to(1.0, (1000, 10**6)))",
    "many rows": "l1query.lad(np.broadcast_to(1.0, (10**9, 2)), np.broadcast_to(1.0, 10**9))",
}


@pytest.mark.skipif(sys.platform != "linux", reason="uses RLIMIT_AS and /proc")
@pytest.mark.parametrize("call", GREEDY_CALLS)
def test_running_out_of_memory_is_an_error(call):
    code = f"""
        import os, resource, sys, numpy as np, l1query
        os.dup2(1, 2)
        rng = np.random.default_rng(0)
        index, query = l1query.Index(rng.normal(size=(1000, 1, 8))), rng.normal(size=8)
        wide, before = l1query.Index(rng.normal(size=(2, 1, 10**5))), index.nearest(query)
        used = int(open("/proc/self/statm").read().split()[0]) * 4096
        resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[1]), -1))
        try:
            {GREEDY_CALLS[call]}
        except MemoryError:
            # The allocator may keep the address space of what was freed, and a call needs some to spare.
            resource.setrlimit(resource.RLIMIT_AS, (used + int(sys.argv[1]) + (64 << 20), -1))
            print("refused", index.nearest(query) == before)
    """
    for room in (20 << 20, 300 << 20):
        assert run_python(code, room) == "refused True\n"
