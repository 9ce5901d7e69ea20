"""Sharded galleries, on real worker processes."""

import json
import os
import re
import signal

import dask.array
import numpy as np
import psutil
import pytest
from distributed import LocalCluster
from helpers import assert_same_hits, command, write_folder
from l1query import ImageError, Index, IndexFileError, UnknownLabelError, load_images
from l1query._synthetic import add_block, render_objects
from l1query.distributed import ShardedIndex, build_shards, local_client


@pytest.fixture(scope="module")
def client():
    with local_client(2) as client:
        yield client


def split(index, folder, count):
    """Save `index` as `count` shards, with its bases to the bit."""
    paths = [folder / f"part{number}" for number in range(count)]
    for path, labels in zip(paths, np.array_split(index.labels, count), strict=True):
        shard = index.copy()
        shard.remove(np.setdiff1d(index.labels, labels))
        shard.save(path)
    return paths


@pytest.fixture
def paths(index, tmp_path):
    return split(index, tmp_path, 4)


def test_results_are_those_of_one_index(client, index, probes, tmp_path, rng):
    index.add([index.basis(1), index.basis(6)[::-1], index.basis(0)[:2]], [-1, -2, -3])
    sharded = ShardedIndex(split(index, tmp_path, 8), client)
    queries = np.concatenate([probes[0][::4], index.basis(0)[:1], np.zeros((1, 40, 40))])
    assert (len(sharded), sharded.labels.tolist(), sharded.shape, -2 in sharded) == (
        15,
        index.labels.tolist(),
        (40, 40),
        True,
    )
    for options in [
        {},
        {"k": 3},
        {"k": 99},
        {"k": 2, "among": [9, -1, 1]},
        {"among": []},
        {"mask": rng.random(queries.shape) < 0.6},
    ]:
        assert_same_hits(sharded.search(queries, **options), index.search(queries, **options))
    assert_same_hits(sharded.search(queries[2], 2, mask=np.tri(40)), index.search(queries[2], 2, mask=np.tri(40)))
    assert_same_hits(sharded.search(queries[:0], 2), index.search(queries[:0], 2))
    assert_same_hits(sharded.search(dask.array.from_array(queries, (7, 20, 40)), 2), index.search(queries, 2))
    np.testing.assert_array_equal(sharded.nearest(queries), index.nearest(queries))
    assert sharded.nearest(queries[2]) == 1
    for options in [{}, {"among": [9, -1, 1, 9]}, {"among": []}, {"mask": np.tri(40)}]:
        np.testing.assert_array_equal(sharded.distances(queries, **options), index.distances(queries, **options))
    np.testing.assert_array_equal(sharded.ranks, index.ranks)
    np.testing.assert_array_equal(sharded.basis(-3), index.basis(-3))
    np.testing.assert_array_equal(sharded.explain(queries[2], 7).residual, index.explain(queries[2], 7).residual)
    spiked = np.where(np.arange(1600).reshape(40, 40) == 821, 1e30, probes[0][::4])
    assert_same_hits(sharded.search(spiked, 3), index.search(spiked, 3))
    with pytest.raises(ValueError, match="needs one index"):
        sharded.search(queries, method="cauchy")
    for radius in (0, index.search(queries[2], 4).distances[-1], np.inf):
        assert_same_hits(sharded.within(queries[2], radius), index.within(queries[2], radius))
    with pytest.raises(UnknownLabelError):
        sharded.search(queries, among=[50])
    queries[13, 2, 1] = np.nan
    with pytest.raises(ValueError, match=re.escape("queries[13, 2, 1] is NaN")):
        sharded.search(queries)


def test_masks_gaps_and_threshold_belong_to_the_whole(client, index, gallery, probes, tmp_path, rng):
    index.threshold = 50
    sharded, covered = ShardedIndex(split(index, tmp_path, 12), client), add_block(probes[0][::5], 0.25, rng)
    assert not sharded.calibrated
    X, y = gallery[0][::5], gallery[1][::5]
    assert sharded.calibrate(X, y, 0.1) == index.calibrate(X, y, 0.1)
    for images in (covered, covered[3], dask.array.from_array(covered, (4, 40, 40))):
        found, expected = sharded.recognize(images, 3), index.recognize(np.asarray(images), 3)
        for name in ("labels", "distances", "gaps", "known", "masks", "misfits"):
            np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
        assert_same_hits(found.runners_up, expected.runners_up)
    found, expected = sharded.recognize(covered, among=[7]), index.recognize(covered, among=[7])
    np.testing.assert_array_equal([found.gaps, found.known], [expected.gaps, expected.known])


def test_a_dead_stretch_is_judged_across_shards(client, tmp_path, rng):
    own, dead = 100 + 50 * np.sin(np.arange(200) / 9), np.arange(200) < 20
    dipped = np.where(dead, 0.05 * own, own + rng.normal(0, 3, 200))
    index, queries = Index([[own], [dipped]]), np.where(dead, 0, [own, dipped])
    who = ShardedIndex(split(index, tmp_path, 2), client).recognize(queries)
    assert (who.labels.tolist(), who.known.tolist()) == ([1, 1], [False, True])
    np.testing.assert_array_equal(who.misfits, index.recognize(queries).misfits)


@pytest.mark.parametrize(
    ("threads", "error", "message"),
    [
        (0, ValueError, "threads must be at least 1, not 0"),
        (1025, ValueError, "threads must be from 1 to 1024, not 1025"),
        (1.5, TypeError, "threads must be a whole number, not 1.5"),
        (True, TypeError, "threads must be a whole number, not True"),
    ],
)
def test_threads_has_one_check(client, index, paths, probes, views, tmp_path, threads, error, message):
    sharded, (queries, labels) = ShardedIndex(paths, client), probes
    photos = write_folder(tmp_path / "photos", views[:1, :2])
    for call in [
        lambda: index.search(queries, threads=threads),
        lambda: index.add([], threads=threads),
        lambda: sharded.search(queries, threads=threads),
        lambda: sharded.distances(queries, among=[], threads=threads),
        lambda: sharded.calibrate(queries, labels, threads=threads),
        lambda: load_images(photos, threads=threads),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_eight_shards_prune_together(client, tmp_path, rng):
    views = render_objects(48, 13, 40, rng)
    index = Index.from_samples(views[:, :12].reshape(-1, 40, 40), np.repeat(np.arange(48), 12))
    sharded = ShardedIndex(split(index, tmp_path, 8), client)
    for queries, k in [(views[:, 12], 1), (views[:, 12], 3), (add_block(views[:, 12], 0.1, rng), 1)]:
        assert sharded.search(queries, k).stats.regressions <= 2 * index.search(queries, k).stats.regressions


def test_a_killed_worker_changes_nothing(client, index, paths, probes):
    sharded, queries = ShardedIndex(paths, client), np.tile(probes[0], (30, 1, 1))
    victims = list(client.run(os.getpid).values())[:1]

    def kill_one(done, total):
        while victims and done < total:
            os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

    assert_same_hits(sharded.search(queries, 2, progress=kill_one), index.search(queries, 2))
    assert not victims
    client.wait_for_workers(2, timeout=60)


def test_a_bad_shard_is_named(client, index, paths, probes, tmp_path):
    extra, contents = tmp_path / "extra", paths[3].read_bytes()
    cases = [
        (FileNotFoundError, lambda: None),
        (IndexFileError, lambda: extra.write_bytes(contents[:-9])),
        (ValueError, lambda: Index(np.ones((1, 1, 20, 80)), [50]).save(extra)),
        (ValueError, lambda: Index(np.ones((1, 1, 40, 40)), ["text"]).save(extra)),
        (ValueError, lambda: extra.write_bytes(contents)),
    ]
    for error, prepare in cases:
        prepare()
        with pytest.raises(error, match="extra"):
            ShardedIndex([*paths, extra], client)
    paths[3].write_bytes(contents[:9000] + bytes([contents[9000] ^ 1]) + contents[9001:])
    with pytest.raises(IndexFileError, match="part3"):
        ShardedIndex(paths, client).search(probes[0])


def test_a_replaced_shard_is_never_stale(client, index, paths, probes):
    sharded, query = ShardedIndex(paths, client), probes[0][0]
    assert set(sharded.nearest(probes[0][:6])) == {0}
    stamp = paths[0].stat()
    Index([index.basis(label) for label in range(3)], [70, 71, 72]).save(paths[0])
    os.utime(paths[0], ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert (sharded.nearest(query), 0 in sharded) == (70, False)

    def replace_once(done, total):
        if 70 in Index.load(paths[0]):
            Index([index.basis(0)], [80]).save(paths[0])

    assert set(sharded.nearest(np.tile(query, (1500, 1, 1)), progress=replace_once)) == {80}
    paths[1].unlink()
    with pytest.raises(FileNotFoundError, match="part1"):
        sharded.search(query)


def test_building_on_the_workers(client, views, probes, tmp_path):
    photos, output = write_folder(tmp_path / "photos", views[:7, :8]), tmp_path / "shards"
    build_shards(photos, output, 5, client)
    with pytest.raises(FileExistsError):
        build_shards(photos, output, 3, client)
    paths = build_shards(photos, output, 3, client, rank=4, overwrite=True)
    assert sorted(output.iterdir()) == [output / "gallery.json", *paths]
    index = Index.from_samples(*load_images(photos)[:2], rank=4)
    assert_same_hits(ShardedIndex(output, client).search(probes[0], 2), index.search(probes[0], 2))
    write_folder(photos, views[:1, :2, :30], ["obj03b"])
    with pytest.raises(ImageError, match="56 of 40x40, 2 of 40x30"):
        build_shards(photos, output, 3, client, overwrite=True)
    assert len(ShardedIndex(output, client)) == 7


@pytest.fixture
def scheduler():
    """The option for a cluster that other processes can join."""
    where = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, processes=False, **where) as cluster:
        yield ["--scheduler", cluster.scheduler_address]


@pytest.mark.parametrize("kind", [[], ["--pixels"]])
def test_the_command(scheduler, views, tmp_path, kind):
    write_folder(tmp_path / "photos", views[:6, :8])
    write_folder(tmp_path / "queries", views[:8, 15:16])
    command("build", "photos", "-o", "one.l1q", *kind, cwd=tmp_path)
    command("build", "photos", "-o", "shards", *kind, "--shards", 3, *scheduler, cwd=tmp_path)
    expected = command("identify", "one.l1q", "queries", "--json", cwd=tmp_path).stdout
    for options in (scheduler, []):
        result = command("identify", "shards", "queries", "--json", *options, cwd=tmp_path)
        assert (result.stdout, result.stderr) == (expected, "")
    facts = [
        json.loads(command("info", name, "--json", *scheduler, cwd=tmp_path).stdout) for name in ("one.l1q", "shards")
    ]
    assert facts[0]["threshold"] == facts[1]["threshold"]
    (tmp_path / "shards" / "shard-0001.l1q").unlink()
    (error,) = command("identify", "shards", "queries", cwd=tmp_path, status=1).stderr.splitlines()
    assert "shard-0001.l1q" in error


def test_its_own_cluster_is_on_loopback_and_stops(paths, probes):
    before = set(psutil.Process().children(recursive=True))
    with ShardedIndex(paths) as sharded:
        assert sharded.nearest(probes[0][0]) == 0
        workers = [psutil.Process(pid) for pid in sharded.client.run(os.getpid).values()]
        sockets = [socket for process in [psutil.Process(), *workers] for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
        assert not before & set(workers)
    assert not psutil.wait_procs(workers, timeout=30)[1]
