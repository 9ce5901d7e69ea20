"""Forks, signals, threads, kills and full disks, all real."""

import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same_hits, run_python, start_python
from l1query import Index

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals and /proc")


def test_fork_after_and_during_parallel_work():
    output = run_python("""
        import os, signal, threading, numpy as np, l1query
        rng = np.random.default_rng(0)
        index, queries = l1query.Index(rng.normal(size=(50, 4, 3000))), rng.normal(size=(20, 3000))
        expected, extra = index.search(queries, among=range(50), threads=2).labels, rng.normal(size=(20, 4, 3000))
        def churn():
            while True:
                index.add(extra, range(100, 120), threads=2)
                index.remove(range(100, 120))
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(15):
            if os.fork() == 0:
                signal.alarm(60)
                index.add(extra[:1], [999])
                os._exit(int((index.search(queries, among=range(50), threads=2).labels != expected).any()))
            print(os.wait()[1])
    """)
    assert output.split() == ["0"] * 15


LONG_CALLS = {
    "search": "index.search(np.broadcast_to(query, (10**6, 4000)))",
    "one thread": "index.distances(np.broadcast_to(query, (10**5, 4000)), threads=1)",
    "build": "index.add_samples(np.broadcast_to(wide, (60_000, 20_000)), np.arange(60_000) // 600 + 100, rank=1)",
    "large label": "l1query.Index.from_samples(square, [0] * len(square))",
    "sketch": "index.build_sketch(60_000)",
    "regression": "l1query.lad(square[:, :2000], square[:, -1])",
    "widest regression": "l1query.lad(square[:4500], square[:4500, 0] ** 2)",
}


@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(call):
    code = f"""
        import signal, time, numpy as np, l1query
        signal.signal(signal.SIGINT, signal.default_int_handler)
        rng = np.random.default_rng(0)
        dimension = 20_000 if {call!r} == "build" else 4000
        index, query = l1query.Index(rng.normal(size=(40, 5, dimension))), rng.normal(size=dimension)
        wide, square, before = query, rng.normal(size=(5000, 4000)), index.distances(query)
        print(flush=True)
        try:
            {LONG_CALLS[call]}
        except KeyboardInterrupt:
            print(time.monotonic(), (index.distances(query) == before).all() and index.sketch is None)
    """
    with start_python(code) as process:
        try:
            process.stdout.readline()
            time.sleep(0.7)
            sent = time.monotonic()
            process.send_signal(signal.SIGINT)
            output, errors = process.communicate(timeout=60)
        finally:
            process.kill()
    assert output.split()[1:] == ["True"], errors
    # Not a timing: uninterrupted, each call goes on for many times this.
    assert float(output.split()[0]) - sent < 2


def test_searches_see_an_index_before_or_after_a_change(rng):
    index, extra, query = Index(rng.normal(size=(30, 3, 800))), rng.normal(size=(2, 5, 3, 800)), rng.normal(size=800)
    full = index.copy()
    full.add(extra.reshape(10, 3, 800))
    distances, stop = full.distances(query), threading.Event()

    def write(which):
        labels = range(30 + 5 * which, 35 + 5 * which)
        for _ in range(100):
            index.add(extra[which], labels)
            time.sleep(0.001)
            index.remove(labels)

    def read():
        sizes = set()
        while not stop.is_set():
            hits = index.search(query, 99)
            np.testing.assert_array_equal(hits.distances, distances[hits.labels])
            sizes.add(len(hits.labels))
        return sizes

    with ThreadPoolExecutor(5) as pool:
        readers, writers = [pool.submit(read) for _ in range(3)], [pool.submit(write, which) for which in (0, 1)]
        try:
            for writer in writers:
                writer.result(timeout=120)
        finally:
            stop.set()
        sizes = set().union(*(reader.result(timeout=60) for reader in readers))
    assert {30} < sizes | {30} <= {30, 35, 40}
    assert len(index) == 30


def test_a_kill_during_save_leaves_a_whole_file(index, tmp_path):
    index.save(path := tmp_path / "index")
    code = """
        import sys, numpy as np, l1query
        l1query.Index(np.random.default_rng(0).normal(size=(300, 5, 128, 128))).save(sys.argv[1])
    """
    with start_python(code, path) as process:
        while not any(entry.stat().st_size for entry in os.scandir(tmp_path) if entry.name != "index"):
            assert process.poll() is None
        process.kill()
    assert len(Index.load(path)) == 12


def test_a_full_disk_leaves_the_old_file_and_no_other(index, tmp_path):
    index.save(path := tmp_path / "index")
    before = path.read_bytes()
    code = """
        import resource, sys, l1query
        index = l1query.Index.load(sys.argv[1])
        index.remove(0)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
        try:
            index.save(sys.argv[1])
        except OSError as error:
            print(error.filename)
    """
    assert run_python(code, path).strip() == str(path)
    assert (path.read_bytes(), os.listdir(tmp_path)) == (before, ["index"])


def test_saving_over_a_mapped_file(index, probes, tmp_path):
    index.save(path := tmp_path / "index")
    untouched, changed = Index.load(path, mmap=True), Index.load(path, mmap=True)
    changed.remove([0, 1])
    assert len(Index.load(path)) == 12
    changed.save(path)
    run_python("import sys, l1query; l1query.Index([[[1, 2, 3]]]).save(sys.argv[1])", path)
    assert_same_hits(untouched.search(probes[0], 3), index.search(probes[0], 3))
    assert_same_hits(changed.search(probes[0], 3), index.search(probes[0], 3, among=range(2, 12)))


def test_removal_frees_a_loaded_file(rng, tmp_path):
    Index(rng.normal(size=(100, 5, 128, 128))).save(path := tmp_path / "index")
    code = """
        import sys, l1query
        resident = lambda: int(open("/proc/self/statm").read().split()[1]) * 4096
        index = l1query.Index.load(sys.argv[1])
        before, size = resident(), index.nbytes
        index.remove(range(90))
        print((before - resident()) / size)
    """
    assert float(run_python(code, path)) > 0.7


def test_exit_is_clean_while_a_thread_searches():
    code = """
        import threading, time, numpy as np, l1query
        index = l1query.Index(np.random.default_rng(0).normal(size=(50, 4, 3000)))
        queries = np.broadcast_to(np.arange(3000), (10**5, 3000))
        threading.Thread(target=index.distances, args=[queries], daemon=True).start()
        time.sleep(0.3)
        print("done")
    """
    assert run_python(code) == "done\n"
