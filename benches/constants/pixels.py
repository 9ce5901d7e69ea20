"""Set the decision's constants in `src/recognize/tunables.rs`: `python -m benches.constants.pixels`.

It sees only the people and objects at even positions. The section `recognition` reports on those at odd ones.
The misfits, and the gaps between real labels, do not depend on these constants, so one run settles them.
"""

from itertools import product

import numpy as np
from l1query import Index

from ..measure import row, table
from ..strangers import EVEN, FACE_SETS, trials
from ..workloads import Array

SIZES = (1, 2, 3, 5, 10, 15)
# The promises are 10% and 1%. The rest is left for people and things that are not seen here.
STRANGERS, THINGS = 0.06, 0.002


def scores(index: Index, images: Array, truth: Array | None = None) -> Array:
    """For each image: its misfit, and whether its winner leads by the default threshold and is not wrong."""
    who = index.recognize(images)
    leads = (who.gaps >= index.threshold) | (len(index) == 1)
    return np.column_stack([who.misfits, leads & (truth is None or who.labels == truth)])


def main() -> None:
    members, strangers, things = {}, {}, []
    for case in product(FACE_SETS, SIZES):
        galleries = list(trials(case[0], EVEN, case[1]))
        members[case] = np.vstack([scores(one.index, one.members.X, one.members.y) for one in galleries])
        strangers[case] = np.vstack([scores(one.index, one.strangers) for one in galleries])
        things += [scores(one.index, np.vstack([one.walls, one.objects]))[:, 0] for one in galleries]
    threshold = galleries[0].index.threshold
    # The misfit has to keep things out by itself, since calibration may bring the threshold down to 1.
    limit = np.floor(100 * np.quantile(np.concatenate(things), THINGS, method="lower")) / 100

    def known(scored: dict[tuple[str, int], Array], stand_in: float, growth: float) -> Array:
        shares = []
        for (_, size), (misfits, leads) in ((case, rows.T) for case, rows in scored.items()):
            fits = (misfits < limit) & (threshold * misfits <= stand_in * (1 + growth * (size - 1)))
            shares.append(np.mean(fits * leads))
        return np.array(shares)

    grid = product(np.arange(0.3, 1, 0.01), np.arange(0, 0.1, 0.005))
    allowed = [choice for choice in grid if known(strangers, *choice).max() <= STRANGERS]
    best = max(allowed, key=lambda choice: known(members, *choice).mean())
    print(f"IMAGE_MISFIT = {limit:.2f}\nSTAND_IN = {best[0]:.2f}\nSTAND_IN_GROWTH = {best[1]:.3f}")
    table("Known, of the people at even positions", "set", "labels", "strangers", "members, named rightly")
    for case, *shares in zip(members, known(strangers, *best), known(members, *best), strict=True):
        row(*case, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
