"""The exact search against the peer scan and the ℓ² scan."""

from functools import partial

import numpy as np
from l1query import Index
from l1query._baseline import L2Scan

from . import workloads
from .measure import at_least, at_most, duration, each, median, once, ratio, row, table
from .peers import peer_scan
from .workloads import Array, blocked, noisy

COLUMNS = "work", "median", "mean", "regressions", "ratio", "target"


def against_peers(
    name: str, index: Index, queries: Array, target: float | None, k: int = 1, mask: Array | None = None
) -> None:
    """One row: one query a call, on one thread. A few of the answers are checked against the scan."""
    times = each(index.search, queries, k=k, mask=mask, threads=1)
    hits = index.search(queries, k, mask=mask)
    assert (hits.distances[:5] == np.sort(index.distances(queries[:5], mask=mask))[:, :k]).all()
    solved = f"{hits.stats.regressions / len(queries):.1f} of {len(index):,}"
    speed = peer_scan(index, queries, mask) / np.median(times)
    row(name, duration(np.median(times)), duration(np.mean(times)), solved, *at_least(speed, target))


def worst_inputs() -> dict[str, tuple[Index, Array]]:
    """Galleries where no bound can part the subspaces."""
    rng, (gallery, queries) = np.random.default_rng(0), workloads.yale().alternate()
    face = gallery[:32].index().basis(gallery.y[0])
    return {
        "38 nearly equal faces": (Index(face + 1e-7 * rng.normal(size=(38, *face.shape))), queries.X[::100]),
        "3 nearly equal faces": (Index(face + 1e-7 * rng.normal(size=(3, *face.shape))), queries.X[::30]),
        "Gaussian, query unrelated": (workloads.gaussian()[0], rng.normal(size=(12, 10_000))),
        "the same, n = 10, D = 256": (workloads.gaussian(10, 256, 1)[0], rng.normal(size=(200, 256))),
        "Yale, query all noise": (gallery.index(), noisy(queries.X[:12], 1)),
    }


def main() -> None:
    gallery, asked = workloads.yale().alternate()
    index, queries = gallery.index(), asked.X[::7]
    table("`search` against the peer scan", *COLUMNS)
    against_peers("Yale", index, queries, 500)
    against_peers("Yale, block 20%", index, blocked(queries, 0.2), 250)
    against_peers("Yale, noise 30%", index, noisy(queries, 0.3), 100)
    against_peers("Yale, k = 5", index, queries, 100, k=5)
    members = np.random.default_rng(0).permutation(index.labels)[:19]
    strangers = asked.X[~np.isin(asked.y, members)][::5]
    against_peers("Yale, strangers", gallery[np.isin(gallery.y, members)].index(), strangers, 100)
    against_peers("Yale, flat", gallery.index(flat=True), queries.reshape(len(queries), -1), 300)
    upper = np.broadcast_to(np.arange(192)[:, np.newaxis] < 115, (192, 168))
    against_peers("Yale, lower 40% masked", index, queries, 100, mask=upper)
    against_peers(
        "Yale, 30% masked at random", index, queries, 100, mask=np.random.default_rng(0).random((192, 168)) > 0.3
    )
    spiked = np.where(np.arange(32_256).reshape(192, 168) == 16_000, 1e17, queries)
    against_peers("Yale, a spike of 1e17", index, spiked, 500)
    against_peers("Gaussian", *workloads.gaussian(), 100)
    against_peers("Gaussian, n = 20,000, D = 64, rank 3", *workloads.gaussian(20_000, 64, 3), None)
    others = [
        ("ORL", workloads.orl(), 9, 100),
        ("ORL at 40×50", workloads.orl((50, 40)), 9, 100),
        ("Yale at 42×48", workloads.yale((48, 42)), 9, 100),
        ("Yale at 42×48, rank 1", workloads.yale((48, 42)), 1, 100),
        ("Yale at 84×96, rank 30", workloads.yale((96, 84)), 30, 100),
        ("COIL-20", workloads.coil(), 9, 5),
        ("10 labels of 16×16", workloads.yale((16, 16))[:640], 9, 5),
    ]
    for name, images, rank, target in others:
        enrolled, rest = images.alternate()
        some = rest.X[:: len(rest.X) // 150]
        against_peers(name, enrolled.index(rank), some, target)
        against_peers("the same, flat", enrolled.index(rank, flat=True), some.reshape(len(some), -1), min(target, 50))

    table("Other comparisons on Yale", "work", "measured", "target")
    l2, scan = median(L2Scan(index).nearest, queries), median(index.distances, queries[::4], threads=1)
    row(f"`search` against the ℓ² scan ({duration(l2)})", *at_least(l2 / median(index.search, queries, threads=1), 1))
    row("`nearest` against the ℓ² scan", *at_least(l2 / median(index.nearest, queries, threads=1), 2))
    peers = peer_scan(index, queries)
    row(f"`distances` ({duration(scan)}) against the peer scan ({duration(peers)})", *at_least(peers / scan, 20))
    for name, call in [
        ("search", partial(index.search, asked.X)),
        ("distances", partial(index.distances, queries[:40])),
    ]:
        row(
            f"a batch of `{name}`, two threads against one",
            *at_least(ratio(partial(call, threads=1), partial(call, threads=2)), 1.8),
        )
    stacks = [gallery.X[gallery.y == label].reshape(-1, 32_256).T.astype(float) for label in index.labels]
    svds = sum(each(np.linalg.svd, stacks, full_matrices=False))
    row(
        "building against NumPy's SVDs alone",
        *at_least(svds / once(Index.from_samples, gallery.X, gallery.y, threads=1), 1),
    )
    row("size over that of the float64 bases", *at_most(index.nbytes / (38 * 9 * 32_256 * 8), 1.5))

    table("`search` against our own `distances`, where nothing prunes", "gallery", "ratio", "target")
    for name, (hard, points) in worst_inputs().items():
        pairs = [once(hard.distances, point, threads=1) / once(hard.search, point, threads=1) for point in points]
        row(name, *at_least(float(np.median(pairs)), 0.8))
    large, (point,) = workloads.gaussian(400_000, 8, 2, 1)
    half = ratio(
        lambda: np.argsort(large.distances(point, threads=1)), partial(large.search, point, 200_000, threads=1)
    )
    row("half of the gallery, n = 400,000, against `distances` and a sort", *at_least(half, 1))


def patches() -> None:
    index, clean = workloads.patch_index(), workloads.patch_queries(100)
    l2 = median(L2Scan(index).nearest, clean[:10])
    table(f"The patch gallery against the ℓ² scan ({duration(l2)})", "work", "measured", "target")
    for name, queries, target in [("clean", clean, 5), ("block 20%", blocked(clean, 0.2), 1)]:
        assert (index.search(queries[:2]).distances[:, 0] == index.distances(queries[:2]).min(axis=1)).all()
        times = each(index.search, queries, threads=1)
        one = float(np.median(times))
        row(f"`search`, {name} (median {duration(one)}, mean {duration(np.mean(times))})", *at_least(l2 / one, target))
        row("the same, two threads against one", *at_least(one / median(index.search, queries, threads=2), 1.5))
        row("a batch against single queries", *at_least(sum(times) / once(index.search, queries, threads=1), None))
