"""Rebuilding a folder of shards, and the clusters that do it."""

import itertools
import json
import os
import signal
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import command, run_python, start_python, write_folder
from l1query import Index, load_images
from l1query.distributed import ShardedIndex, _cache, build_shards, local_client
from shares import on_share

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, /proc and LD_PRELOAD")


@contextmanager
def open_cluster():
    """A cluster that other processes can join, as `dask scheduler` starts."""
    with (
        LocalCluster(
            n_workers=1, processes=False, protocol="tcp://", host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def client():
    with open_cluster() as client:
        yield client


@pytest.fixture
def photos(views, tmp_path):
    return write_folder(tmp_path / "photos", views[:5, :4])


@pytest.fixture
def folder(client, photos, tmp_path):
    """Four labels in two shards, with a threshold of 7."""
    build_shards(photos, folder := tmp_path / "shards", 2, client, exclude="obj04")
    with ShardedIndex(folder, client) as index:
        index.threshold = 7
        index.save_threshold()
    return folder


def test_linked_shards_are_not_rebuilt_in_the_open(client, photos, folder, tmp_path):
    shard = folder / "shard-0000.l1q"
    shard.symlink_to(shard.rename(tmp_path / "private"))
    with pytest.raises(OSError, match="is a link"):
        build_shards(photos, folder, 2, client, overwrite=True)
    assert state(folder, client)[0] == 4


def state(folder, client):
    with ShardedIndex(folder, client) as index:
        return len(index), index.threshold if index.calibrated else None


def litter(folder):
    return set(os.listdir(folder)) - {"gallery.json", *json.loads((folder / "gallery.json").read_text())["shards"]}


@pytest.mark.parametrize("first", [False, True])
def test_a_kill_at_every_step_of_a_build(client, photos, folder, monkeypatch, first):
    code = "import l1query.cli; l1query.cli.main()"
    outcomes = set()
    for step in itertools.count(1):
        output = folder.with_name(f"new-{step}") if first else folder
        line = ["build", photos, "-o", output, "--pixels", "--shards", 2, "--scheduler", client.scheduler.address]
        on_share(monkeypatch, KILL_IN=output, KILL_AT=step)
        with start_python(code, *line, *([] if first else ["--force"])) as process:
            if process.wait(120) == 0:
                break
        assert process.returncode == -signal.SIGKILL
        if not (output / "gallery.json").exists():
            with pytest.raises(ValueError, match="no shards"):
                ShardedIndex(output, client)
            outcomes.add(None)
            build_shards(photos, output, 1, client)
        else:
            outcomes.add(state(output, client))
            build_shards(photos, output, 2, client, exclude="obj04", overwrite=True)
            with ShardedIndex(output, client) as index:
                index.threshold = 7
                index.save_threshold()
        assert not litter(output)
    assert outcomes == {None if first else (4, 7), state(output, client)}
    assert state(output, client)[1] not in (None, 7)


@pytest.mark.parametrize("moment", ["starting", "building", "calibrating"])
def test_ctrl_c_leaves_the_old_gallery(client, photos, folder, moment):
    code = f"""
        import os, signal, time, l1query.cli, l1query._enrolment
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os.setpgid(0, 0)
        if {moment!r} == "calibrating":
            l1query._enrolment.calibrate = lambda *_: (print(flush=True), time.sleep(100))
        l1query.cli.main()
    """
    before = {path.name: path.read_bytes() for path in folder.iterdir()}
    with start_python(
        code, "build", photos, "-o", folder, "--pixels", "--shards", 3, "--force", "--threads", 2
    ) as process:
        reached = {
            "starting": lambda: len(psutil.Process(process.pid).children()) >= 3,
            "building": (folder / ".l1query-build").exists,
            "calibrating": process.stdout.readline,
        }
        try:
            while not reached[moment]():
                assert process.poll() is None
                time.sleep(0.005)
            # As a terminal does.
            os.killpg(process.pid, signal.SIGINT)
            errors = process.communicate(timeout=100)[1]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert (process.returncode, [line for line in errors.splitlines() if line and "Read 20" not in line]) == (130, [])
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == before


def test_one_of_two_builds_gets_a_new_folder(client, photos, tmp_path):
    with ThreadPoolExecutor(2) as pool:
        builds = [pool.submit(build_shards, photos, tmp_path / "new", count, client) for count in (2, 3)]
    assert {type(build.exception()) for build in builds} == {type(None), FileExistsError}
    assert not litter(tmp_path / "new")
    with pytest.raises(ValueError, match="rank"):
        build_shards(photos, tmp_path / "failed", 2, client, rank=0)
    assert not (tmp_path / "failed").exists()


def test_readers_follow_a_rebuild(client, photos, folder, views, monkeypatch):
    index, late = ShardedIndex(folder, client), ShardedIndex(folder, client)

    def rebuild_once(done, total):
        if state(folder, client)[0] == 4:
            build_shards(photos, folder, 3, client, overwrite=True)

    assert set(index.nearest(np.tile(views[4, 0], (1500, 1, 1)), progress=rebuild_once)) == {"obj04"}
    assert not index.calibrated
    assert f"{folder}/shard-0000.l1q" not in _cache._opened
    with pytest.raises(ValueError, match="calibrate again"):
        late.save_threshold()

    def map_after_a_rebuild(*arguments, **options):
        monkeypatch.undo()
        build_shards(photos, folder, 1, client, exclude="obj0[01]", overwrite=True)
        return client.map(*arguments, **options)

    monkeypatch.setattr(client, "map", map_after_a_rebuild)
    assert len(index) == 3


def test_a_change_to_a_shard_that_a_rebuild_drops_is_an_error(client, photos, folder):
    with pytest.raises(FileNotFoundError, match="removed"), Index.edit(folder / "shard-0000.l1q"):
        build_shards(photos, folder, 2, client, overwrite=True)
    assert not litter(folder)


@pytest.mark.parametrize("manifest", [False, True])
def test_a_rebuild_is_as_private_as_the_most_private_shard(client, photos, folder, manifest):
    owner = (61001, 61002) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    for name, mode in [("shard-0000.l1q", 0o640), ("shard-0001.l1q", 0o600), ("gallery.json", 0o600)]:
        os.chown(folder / name, *owner)
        (folder / name).chmod(mode)
    if not manifest:
        (folder / "gallery.json").unlink()
    seen = []

    def look(done, total):
        seen.extend(path.stat() for path in folder.glob(".l1query-build/*.l1q"))

    build_shards(photos, folder, 3, client, overwrite=True, progress=look)
    ShardedIndex(folder, client).save_threshold()
    assert (len(seen) >= 3, len(os.listdir(folder))) == (True, 4)
    seen += [path.stat() for path in folder.iterdir()]
    assert {(one.st_uid, one.st_gid, one.st_mode & 0o777) for one in seen} == {(*owner, 0o600)}


def test_a_rebuild_keeps_read_only_shards_and_other_files(client, photos, folder):
    (folder / "shard-0009.l1q").write_text("mine")
    (folder / "shard-0001.l1q").chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        build_shards(photos, folder, 2, client, overwrite=True)
    (folder / "shard-0001.l1q").chmod(0o644)
    build_shards(photos, folder, 2, client, overwrite=True)
    assert litter(folder) == {"shard-0009.l1q"}


def test_a_build_warns_of_a_picture_that_it_leaves_out(client, photos, tmp_path):
    (photos / "obj00" / "00.png").rename(photos / "obj00" / ".00.png")
    with pytest.warns(UserWarning, match=r"\.00\.png"):
        build_shards(photos, tmp_path / "shards", 1, client)


def test_only_local_shards_are_mapped(folder, photos, monkeypatch):
    code = """
        import os, sys, l1query
        from l1query.distributed import _cache
        paths = [f"{sys.argv[1]}/shard-000{number}.l1q" for number in (0, 1)]
        _cache._MOST_BYTES = 0
        for path in paths:
            _cache.open_shard(path, stamp := _cache.stamp_of(path))
        print(paths[1] in open("/proc/self/maps").read(), len(_cache._opened))
        l1query.Index.load(paths[1]).save(paths[1])
        try:
            _cache.open_shard(paths[1], stamp)
        except _cache.ShardReplacedError:
            print("replaced")
    """
    assert run_python(code, folder).split() == ["True", "2", "replaced"]
    on_share(monkeypatch, NFS=1)
    assert run_python(code, folder).split() == ["False", "1", "replaced"]


def test_a_search_on_a_share_starts_again_when_a_shard_goes_under_it(folder, views, monkeypatch):
    def replace_after_the_next_opening(path):
        from l1query.distributed import _tasks

        def open_and_replace(*arguments):
            _tasks.open_shard = _cache.open_shard
            opened = _cache.open_shard(*arguments)
            Index([Index.load(path).basis("obj00")], ["new"]).save(path)
            return opened

        _tasks.open_shard = open_and_replace

    on_share(monkeypatch, NFS=1, GONE=1)
    with local_client(1) as client:
        index = ShardedIndex([folder / "shard-0000.l1q"], client)
        client.run(replace_after_the_next_opening, index.paths[0])
        assert index.nearest(views[0, 0]) == "new"


def test_one_shards_long_label_does_not_widen_the_rest(client, tmp_path):
    for name, labels in [("a", np.arange(1000).astype(str)), ("b", ["x" * 4096])]:
        Index(np.ones((len(labels), 1, 4)), labels).save(tmp_path / name)
    labels = ShardedIndex(tmp_path, client).labels
    assert (labels.nbytes < 10_000, labels[[5, -1]].tolist()) == (True, ["5", "x" * 4096])


def test_a_lost_scheduler_is_one_line(folder, photos):
    np.save(queries := folder.with_name("queries.npy"), np.tile(load_images(photos)[0], (300, 1, 1)))
    scheduler = """
        import time
        from distributed import LocalCluster
        where = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        cluster = LocalCluster(n_workers=1, processes=False, silence_logs=50, **where)
        print(cluster.scheduler_address, flush=True)
        time.sleep(200)
    """
    with start_python(scheduler) as server:
        try:
            line = ["identify", folder, queries, "--scheduler", server.stdout.readline().strip()]
            with start_python("import l1query.cli; l1query.cli.main()", *line) as process:
                process.stdout.readline()
                server.kill()
                errors = process.communicate(timeout=120)[1]
        finally:
            server.kill()
    assert (process.returncode, errors.count("\n"), errors.startswith("error: lost the connection")) == (1, 1, True), (
        errors
    )


def listening(process):
    return {one.laddr for one in process.net_connections() if one.status == psutil.CONN_LISTEN}


def test_a_local_cluster_needs_its_key_on_every_port():
    def connect(address, context):
        with socket.create_connection(address, timeout=30) as plain, context.wrap_socket(plain) as secured:
            return secured.recv(1)

    keyless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    keyless.check_hostname, keyless.verify_mode = False, ssl.CERT_NONE
    before = listening(psutil.Process())
    with local_client(1) as client:
        (worker,) = map(psutil.Process, client.run(os.getpid).values())
        ports = listening(psutil.Process()) - before | listening(worker)
        # The scheduler, the worker and its nanny.
        assert len(ports) == 3
        for address in ports:
            assert connect(address, client.security.get_connection_args("client")["ssl_context"])
            with suppress(ssl.SSLError, ConnectionError):
                assert not connect(address, keyless)
        (scratch,) = client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert Path(scratch).parents[1].stat().st_mode & 0o077 == 0
    assert not Path(scratch).parents[1].exists()


def test_a_local_cluster_leaves_the_environment_alone(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("MKL_NUM_THREADS", "3")
    before = dict(os.environ)
    with local_client(2) as client:
        assert dict(os.environ) == before
        client.restart()
        started_with = client.run(lambda: psutil.Process().environ()["OMP_NUM_THREADS"])
        assert list(started_with.values()) == ["1", "1"]
    assert dict(os.environ) == before


def test_a_command_on_one_shard_cannot_spoil_the_gallery(client, views, tmp_path):
    photos, folder = write_folder(tmp_path / "photos", views[:4]), tmp_path / "shards"
    build_shards(photos, folder, shards=2, client=client)
    first, second = sorted(folder.glob("*.l1q"))
    own, other, before = Index.load(first).labels[0], Index.load(second).labels[0], first.read_bytes()
    for arguments, message in [
        (("rename", first, own, other), f"{second} already has label '{other}'"),
        (("add", first, photos / own, "--name", other), f"{second} already has label '{other}'"),
        (("calibrate", first, "--strangers", photos / own), "only the whole gallery has a threshold"),
        (("calibrate", folder, "--strangers", photos / own), "save_threshold"),
    ]:
        assert message in command(*arguments, status=1).stderr
    assert first.read_bytes() == before
    command("rename", first, own, "new")
    assert "new" in ShardedIndex(folder, client)
    with pytest.raises(TypeError, match="client must be a Dask Client"):
        ShardedIndex(folder, 3)
