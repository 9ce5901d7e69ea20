"""The command, as a process."""

import json
import os
import shutil
import subprocess
import sys

import l1query
import numpy as np
import pytest
from helpers import command, run_python, write_folder
from PIL import Image


@pytest.fixture(scope="module")
def built(views, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    write_folder(folder / "gallery", views[:8, :14])
    write_folder(folder / "queries", views[:10, 14:16])
    (folder / "gallery" / "obj00" / "notes.txt").write_text("hello")
    result = command("build", "gallery", "-o", "index.l1q", "--pixels", cwd=folder)
    assert result.stdout == ""
    assert all(text in result.stderr for text in ("112 images of 40x40 with 8 labels", "notes.txt", "Calibrated"))
    return folder


@pytest.fixture
def here(built, tmp_path, monkeypatch):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def records(*arguments, **options):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    lines = command(*arguments, "--json", **options).stdout.splitlines()
    return [json.loads(line, parse_constant=refuse) for line in lines]


def test_identify_is_the_librarys_recognize(here):
    images, _, paths = l1query.load_images("queries")
    who, rows = (
        l1query.Index.load("index.l1q").recognize(images, 3),
        records("identify", "index.l1q", "queries", "-k", 3),
    )
    assert [row["query"] for row in rows] == list(map(str, paths))
    for key, expected in [("label", who.labels), ("distance", who.distances), ("gap", who.gaps), ("known", who.known)]:
        assert [row[key] for row in rows] == expected.tolist()
    assert [row["misfit"] for row in rows] == who.misfits.tolist()
    assert [other["label"] for other in rows[0]["runners_up"]] == who.runners_up.labels[0].tolist()
    lines = command("identify", "index.l1q", "queries").stdout.splitlines()
    assert ["unknown" in line for line in lines[1:]] == (~who.known).tolist()
    assert who.known[:16].sum() >= 14
    assert who.known[16:].sum() <= 1


def test_identify_takes_one_label(here):
    command("remove", "index.l1q", *(f"obj0{at}" for at in range(1, 8)))
    (row,) = records("identify", "index.l1q", "queries/obj00/00.png", "-k", 2)
    assert (row["label"], row["known"], row["runners_up"]) == ("obj00", True, [])
    command("remove", "index.l1q", "obj00")
    assert "no labels" in command("identify", "index.l1q", "queries", status=1).stderr


def test_bad_queries_do_not_stop_the_rest(here, views):
    (here / "broken.png").write_bytes(b"\x89PNG")
    Image.fromarray(views[3, 15]).resize((100, 100)).save("large.png")
    Image.fromarray(views[3, 15]).resize((100, 50)).save("wide.png")
    result = command("identify", "index.l1q", "broken.png", "wide.png", "missing.png", "large.png", "--json", status=1)
    assert json.loads(result.stdout)["label"] == "obj03"
    broken, wide, missing = result.stderr.splitlines()
    assert ("broken.png" in broken, "100x50, but the gallery is 40x40" in wide, "missing.png" in missing) == (True,) * 3
    command("build", "gallery", "-o", "index.l1q", "--force", "--size", "36x30", "--rank", 4)
    assert l1query.Index.load("index.l1q").shape == (30, 36)
    assert records("identify", "index.l1q", "wide.png")[0]["label"] == "obj03"


def test_arrays_and_int_labels(here, views):
    np.savez("gallery.npz", X=views[:4, :3].reshape(12, -1), y=np.repeat([[5.0], [6], [7], [8]], 3, axis=0))
    np.save("stacked.npy", views[:3, :3])
    np.save("batch.npy", np.where(np.arange(3)[:, None, None] == 1, np.nan, views[:3, 0]).reshape(3, -1))
    np.save("single.npy", views[2, 0])
    command("build", "gallery.npz", "-o", "flat.l1q")
    rows = records("identify", "flat.l1q", "batch.npy", status=1)
    assert [(row["query"], row["label"], row["distance"]) for row in rows] == [
        ("batch.npy[0]", 5, 0),
        ("batch.npy[2]", 7, 0),
    ]
    assert rows[0]["gap"] > 1e300
    pictured = command("identify", "flat.l1q", "batch.npy", "--explain", "why", "--json", status=1)
    assert pictured.stderr.splitlines() == [
        "error: batch.npy[1]: the value at [0] is nan; every value must be finite",
        "Wrote the pictures in why",
    ]
    assert [Image.open(json.loads(row)["picture"]).format for row in pictured.stdout.splitlines()] == ["PNG"] * 2
    command("remove", "flat.l1q", 6)
    assert records("info", "flat.l1q")[0]["labels"] == [5, 7, 8]
    command("build", "stacked.npy", "-o", "stacked.l1q")
    assert records("identify", "stacked.l1q", "single.npy")[0]["label"] == 2


def test_add_remove_info_and_tune(here):
    threshold = records("info", "index.l1q")[0]["threshold"]
    command("add", "index.l1q", "queries/obj08")
    command("add", "index.l1q", "queries", "--exclude", "obj0[0-8]")
    command("remove", "index.l1q", "obj00", "obj01")
    tuned = command("tune", "index.l1q", "queries", "--json")
    assert "warning: 20 queries are too few" in tuned.stderr
    facts = records("info", "index.l1q")[0]
    assert (facts["labels"], facts["threshold"]) == ([f"obj0{at}" for at in range(2, 10)], threshold)
    assert facts["sketch"]["dim"] == json.loads(tuned.stdout)["dim"]
    assert "40x40" in command("info", "index.l1q").stdout


def test_evaluate(here):
    assert [(row["method"], row["queries"]) for row in records("evaluate", "gallery", "--pixels")] == [
        ("l1", 56),
        ("l2", 56),
    ]
    options = [
        "--queries",
        "queries",
        "--noise",
        0.5,
        "--method",
        "cauchy",
        "--method",
        "recognize",
        "--plot",
        "plot.png",
    ]
    right = {row["method"]: row["right"] for row in records("evaluate", "gallery", *options)}
    assert right["l2"] < right["l1"] <= 16
    assert Image.open("plot.png").width > 500
    assert "/56" in command("evaluate", "gallery", "--block", 0.3).stdout


def test_demo(tmp_path):
    result = command("demo", "--plot", tmp_path / "demo")
    assert result.stderr.endswith(f"Wrote {tmp_path / 'demo.png'}\n")
    lines = result.stdout.splitlines()
    noisy, moved = ([float(cell.rstrip("%")) for cell in lines[at].split()[-4:]] for at in (2, 4))
    assert noisy[1] > 90 > 70 > noisy[0]
    assert moved[3] > 90 > 70 > moved[2]
    assert (tmp_path / "demo.png").exists()


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("build gallery -o index.l1q", 1, "--force"),
        ("build nowhere -o new.l1q", 1, "nowhere: No such file"),
        ("build gallery -o no/new.l1q", 1, "does not exist"),
        ("build gallery -o new.l1q --size 40", 1, "WIDTHxHEIGHT"),
        ("build gallery -o new.l1q --size 2x2 --pixels", 1, "fills the whole space"),
        ("build gallery -o new.l1q --rank 0", 2, "--rank"),
        ("build gallery/obj00 -o new.l1q", 1, "--label"),
        ("build gallery", 2, "--output"),
        ("identify gallery/obj00/00.png queries", 1, "not an l1query index"),
        ("add index.l1q queries", 1, "already has label 'obj00'"),
        ("remove index.l1q obj00 nobody", 1, "nobody"),
        ("tune index.l1q queries --recall 2", 1, "recall"),
        ("frobnicate", 2, "No such command"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(here, line, status, message):
    before = (here / "index.l1q").read_bytes()
    result = command(*line.split(), status=status)
    assert (result.stdout, len(result.stderr.splitlines())) == ("", 1)
    assert message in result.stderr
    assert ((here / "index.l1q").read_bytes(), (here / "new.l1q").exists()) == (before, False)


@pytest.mark.skipif(os.name != "posix", reason="Windows forbids these names")
def test_users_text_stays_text(here, views):
    names = ["[red]x", r"$\x$", "\x1b[2Jx\ny", "../x"]
    l1query.Index.from_samples(views[:4, :14].reshape(-1, 40, 40), np.repeat(names, 14)).save("odd.l1q")
    write_folder(here / "odd", views[:4, 15:16], [*names[:3], "x" * 250])
    before = set(os.listdir())
    shown = (
        command("identify", "odd.l1q", "odd", "-k", 4, "--explain", "why").stdout + command("info", "odd.l1q").stdout
    )
    assert all(shown.count(name) >= 5 for name in ["[red]x", r"$\x$", r"\x1b[2Jx\ny", "../x"])
    assert "\x1b" not in shown
    assert (set(os.listdir()) - before, len(os.listdir("why"))) == ({"why"}, 4)


@pytest.mark.parametrize("line", ["identify index.l1q queries", "info index.l1q", "--help"])
def test_a_closed_pipe_ends_quietly(here, line):
    line = [sys.executable, "-m", "l1query", *line.split()]
    with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(sys.platform != "linux", reason="needs a shell and /dev/full")
@pytest.mark.parametrize("streams", [">&-", "<&- >&- 2>&-", ">/dev/full 2>/dev/full"])
def test_a_change_needs_nobody_to_hear_of_it(here, streams):
    for line in ("build gallery -o index.l1q --force --rank 3", "tune index.l1q queries"):
        subprocess.run(["sh", "-c", f'"$0" -m l1query {line} {streams}', sys.executable], check=True)
    index = l1query.Index.load("index.l1q")
    assert (index.ranks.max(), index.sketch is None) == (3, False)


def test_on_windows_only_queries_are_expanded(here):
    code = """
        import os, sys, types, typer.core, l1query.cli
        def pretend(module, name, /, **changes):
            setattr(module, name, types.SimpleNamespace(**vars(getattr(module, name)) | changes))
        pretend(typer.core, "os", name="nt")
        for module in (l1query.cli, l1query.cli._options):
            pretend(module, "sys", platform="win32")
        l1query.cli.main()
    """
    shutil.copy("queries/obj00/00.png", "x1.png")
    rows = run_python(code, "identify", "index.l1q", "queries/obj0[12]", "--exclude", "*1.png", "--json")
    names = [json.loads(row)["query"].replace(os.sep, "/") for row in rows.splitlines()]
    assert names == ["queries/obj01/00.png", "queries/obj02/00.png"]


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_bars_appear_on_a_terminal(here):
    screen, terminal = os.openpty()
    line = [sys.executable, "-m", "l1query", "add", "index.l1q", "queries/obj09"]
    subprocess.run(line, stderr=terminal, env=os.environ | {"TERM": "xterm"}, check=True)
    assert b"adding" in os.read(screen, 1 << 16)


def test_version_and_help():
    assert command("--version").stdout == f"l1query {l1query.__version__}\n"
    for name in ("build", "identify", "evaluate", "add", "remove", "rename", "calibrate", "info", "tune", "demo"):
        assert f"  l1query {name}" in command(name, "--help").stdout.split("Example")[1]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [("plot", "matplotlib", "plot"), ("sklearn", "sklearn", "sklearn"), ("distributed", "distributed", "dask")],
)
def test_a_missing_extra_says_what_to_install(module, package, extra):
    code = f"""
        import sys
        sys.modules[{package!r}] = None
        try:
            import l1query.{module}
        except ImportError as error:
            print(error)
    """
    assert f'pip install ".[{extra}]"' in run_python(code)
