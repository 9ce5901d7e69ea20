"""Changes to a stored index: among real processes, under signals, and on stand-ins for shares."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
from helpers import command, run_python, start_python, write_folder
from l1query import Index, _storage
from shares import on_share

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, /proc and LD_PRELOAD")

REMOVE = """
    import sys, l1query
    try:
        with l1query.Index.edit(sys.argv[1]) as index:
            index.remove(0)
    except OSError as error:
        print(error)
"""


@pytest.fixture
def path(index, tmp_path):
    (tmp_path / "stored").mkdir()
    index.threshold = 1.5
    index.save(path := tmp_path / "stored" / "index")
    return path


@pytest.fixture
def start():
    """Starts commands, and ends those that a failed test leaves."""
    with ExitStack() as cleanup:

        def start(*arguments):
            line = [sys.executable, "-m", "l1query", *map(str, arguments)]
            process = cleanup.enter_context(subprocess.Popen(line, stderr=subprocess.PIPE, text=True))
            cleanup.callback(process.kill)
            return process

        yield start


def wait_until_waiting(*processes):
    for process in processes:
        assert process.stderr.readline().startswith("Waiting for another change")


def test_commands_at_once_all_take_effect(start, path, views, tmp_path):
    photos = write_folder(tmp_path / "photos", views[:4, :6], ["20", "21", "22", "23"])
    with Index.edit(path) as index:
        processes = [start("add", path, folder) for folder in photos.iterdir()]
        processes += [start("remove", path, 3), start("tune", path, photos)]
        wait_until_waiting(*processes)
        index.remove(4)
        assert "12: 0, 1, 2, 3, 4" in command("info", path).stdout
    assert [process.wait(120) for process in processes] == [0] * 6
    index = Index.load(path)
    assert sorted(index.labels) == [0, 1, 2, *range(5, 12), 20, 21, 22, 23]
    assert (index.threshold, index.sketch is None, os.listdir(path.parent)) == (1.5, False, ["index"])


def test_processes_and_threads_lose_no_edit(path):
    (link := path.with_name("link")).symlink_to(path)
    code = """
        import sys, l1query
        for _ in range(25):
            with l1query.Index.edit(sys.argv[1]) as index:
                index.threshold += 1
    """

    def edit():
        for _ in range(25):
            with Index.edit(path) as index:
                index.threshold += 1

    with ThreadPoolExecutor(5) as pool:
        writers = [pool.submit(run_python, code, name) for name in (path, link, path)]
        for writer in [*writers, pool.submit(edit), pool.submit(edit)]:
            writer.result()
    assert Index.load(path).threshold == 126.5


def test_one_of_two_builds_gets_a_new_path(start, views, tmp_path):
    photos, output = write_folder(tmp_path / "photos", views[:2, :6]), tmp_path / "index"
    builds = []

    def start_both():
        with _storage.transaction(output):
            builds.extend(start("build", photos, "-o", output, "--rank", rank) for rank in (2, 3))
            wait_until_waiting(*builds)
            raise KeyError

    with pytest.raises(KeyError):
        start_both()
    statuses = [build.wait(120) for build in builds]
    assert sorted(statuses) == [0, 1]
    assert Index.load(output).ranks[0] == 2 + statuses.index(0)
    assert "--force" in builds[statuses.index(1)].stderr.read()


def test_ctrl_c_ends_a_wait(start, path):
    with Index.edit(path):
        wait_until_waiting(process := start("remove", path, 0))
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read().strip()) == (130, "")
    assert 0 in Index.load(path)


def test_an_error_means_that_nothing_changed(path):
    def fail_at_the_end(done, total):
        if done == total:
            raise ZeroDivisionError

    def edit(then, **options):
        with Index.edit(path, **options) as index:
            index.remove(0)
            then(index)

    before = path.read_bytes()
    with pytest.raises(ZeroDivisionError):
        edit(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        edit(len, progress=fail_at_the_end)
    with pytest.raises(RuntimeError, match="already being changed"):
        edit(lambda index: index.save(path))
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["index"])
    with pytest.raises(FileNotFoundError, match="removed"):
        edit(lambda _: path.unlink())
    with pytest.raises(FileNotFoundError, match="index"):
        edit(len)
    assert os.listdir(path.parent) == []


@pytest.mark.parametrize("how", ["moved", "copied"])
def test_an_edit_does_not_undo_a_restore(path, index, tmp_path, how):
    index.threshold = 2.5
    index.save(backup := tmp_path / "backup")
    # A move is told by the file's identity alone, and a copy by its time.
    os.utime(backup, ns=(0, path.stat().st_mtime_ns if how == "moved" else 0))
    restored = backup.read_bytes()
    with pytest.raises(OSError, match="another program wrote it"), Index.edit(path):
        (os.replace if how == "moved" else shutil.copy2)(backup, path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (restored, ["index"])


def test_a_first_save_does_not_replace_a_file_that_appears(index, tmp_path):
    with pytest.raises(OSError, match="another program wrote it"):
        index.save(tmp_path / "new", progress=lambda *_: (tmp_path / "new").write_text("theirs"))
    assert (tmp_path / "new").read_text() == "theirs"


def test_a_killed_writers_child_does_not_keep_the_lock(path):
    code = """
        import os, signal, sys, l1query
        with l1query.Index.edit(sys.argv[1]):
            if os.fork() == 0:
                print(os.getpid(), flush=True)
            signal.pause()
    """
    with start_python(code, path) as process:
        child = int(process.stdout.readline())
        try:
            process.kill()
            command("remove", path, 0)
        finally:
            os.kill(child, signal.SIGKILL)
    assert os.listdir(path.parent) == ["index"]


def test_kills_at_random_moments(path, rng):
    code = """
        import sys, l1query
        while True:
            with l1query.Index.edit(sys.argv[1]) as index:
                index.add([index.basis(0)])
                index.threshold = len(index)
            print(index.labels[-1], flush=True)
    """
    for _ in range(6):
        with start_python(code, path) as one, start_python(code, path) as other:
            done = []
            for writer in (one, other):
                done.append(writer.stdout.readline())
                time.sleep(rng.uniform(0, 0.05))
                writer.kill()
                done += writer.stdout.read().split()
        index = Index.load(path)
        assert index.threshold == len(index) > max(map(int, done))
        assert len(set(map(int, done))) == len(done)
    index.save(path)
    assert os.listdir(path.parent) == ["index"]


def test_a_kill_at_every_step(path, index, monkeypatch):
    left = set()
    for step in itertools.count(1):
        on_share(monkeypatch, KILL_IN=path.parent, KILL_AT=step)
        with start_python(REMOVE, path) as process:
            if process.wait(60) == 0:
                break
        left.add((len(Index.load(path)), len(os.listdir(path.parent))))
        index.save(path)
        assert os.listdir(path.parent) == ["index"]
    assert left == {(12, 2), (12, 3), (11, 2)}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, getattr(signal, "SIGHUP", None)])
@pytest.mark.parametrize("late", [False, True])
def test_a_signalled_command_tidies_up_and_tells_the_truth(path, number, late):
    code = f"""
        import os, signal, sys, l1query.cli
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        def watch(frame, event, function):
            if event == "c_return" and function.__qualname__ == {"Replacement.commit" if late else "Gallery.write"!r}:
                os.kill(os.getpid(), {int(number)})
        sys.setprofile(watch)
        l1query.cli.main()
    """
    with start_python(code, "remove", path, 0) as process:
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert (process.returncode, len(Index.load(path))) == ((0, 11) if late else (128 + number, 12))
    assert os.listdir(path.parent) == ["index"]


@pytest.mark.parametrize(
    "settings",
    [
        {"FAIL_fsync": errno.ENOTSUP},
        {"FAIL_fsync": errno.EINVAL},
        {"FAIL_folder_fsync": errno.EINVAL},
        {"FAIL_folder_fsync": errno.EIO},
        {"FAIL_fchmod": errno.EPERM},
        {"FAIL_fchmod": errno.ENOTSUP},
        {"FAIL_flock": errno.ENOLCK},
        {"LOSE_ANSWER": 1},
        {"NFS": 1, "STALE_READS": 2},
    ],
    ids=str,
)
def test_it_saves_on_an_awkward_share(path, monkeypatch, settings):
    mode = path.stat().st_mode
    on_share(monkeypatch, **settings)
    assert run_python(REMOVE, path) == ""
    assert (len(Index.load(path)), path.stat().st_mode, os.listdir(path.parent)) == (11, mode, ["index"])


@pytest.mark.parametrize(
    ("call", "code"),
    [("fsync", errno.EIO), ("fsync", errno.EDQUOT), ("fsync", errno.EACCES), ("fchmod", errno.EIO), ("rename", 16)],
)
def test_a_real_failure_leaves_the_old_file(path, monkeypatch, call, code):
    on_share(monkeypatch, **{f"FAIL_{call}": code})
    assert os.strerror(code) in run_python(REMOVE, path)
    assert (len(Index.load(path)), os.listdir(path.parent)) == (12, ["index"])


def test_a_share_without_locks_refuses_a_second_writer(path, monkeypatch):
    on_share(monkeypatch, FAIL_flock=errno.ENOLCK)
    with Index.edit(path):
        assert "cannot lock" in run_python(REMOVE, path)


def test_a_file_that_another_host_takes_away_is_an_error_not_a_crash(path, monkeypatch):
    code = """
        import os, sys, l1query
        index, whole = l1query.Index.load(sys.argv[1], mmap=True), l1query.Index.load(sys.argv[1])
        print(index.nearest(whole.basis(7)[0]))
        # Like a file that the server has dropped, it has no pages to give.
        os.truncate(sys.argv[1], 0), os.unlink(sys.argv[1])
        print(index.nearest(whole.basis(7)[0]))
        try:
            index.basis(2)
        except OSError as error:
            print(error.errno)
    """
    on_share(monkeypatch, NFS=1, GONE=1)
    assert run_python(code, path).split() == ["7", "7", str(errno.ESTALE)]


@pytest.mark.parametrize("allowed", [False, True])
def test_an_edit_maps_only_what_it_can_then_replace(path, monkeypatch, allowed):
    monkeypatch.setattr(_storage, "can_replace_while_mapped", lambda: allowed)
    with Index.edit(path):
        assert (str(path) in Path("/proc/self/maps").read_text()) == allowed


def test_a_read_only_index_stays(path):
    path.chmod(0o444)
    with pytest.raises(PermissionError, match=r"index.*read-only"):
        Index([]).save(path)
    assert "read-only" in command("remove", path, 0, status=1).stderr
    assert (len(Index.load(path)), os.listdir(path.parent)) == (12, ["index"])


def test_dangling_links_and_long_names(index, tmp_path):
    (tmp_path / "far").mkdir()
    (tmp_path / "link").symlink_to("far/next")
    (tmp_path / "far" / "next").symlink_to("é" * 127)
    index.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    np.testing.assert_array_equal(Index.load(tmp_path / "far" / ("é" * 127)).labels, index.labels)
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OSError, match="loop"):
        index.save(tmp_path / "loop")
