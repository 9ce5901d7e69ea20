"""The commands on a recogniser, in one file and in shards."""

import csv
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import command, write_folder
from l1query import Recognizer
from l1query.distributed import ShardedIndex, ShardedRecognizer, _cache, local_client
from PIL import Image


def records(*arguments):
    return [json.loads(line) for line in command(*arguments, "--json").stdout.splitlines()]


@pytest.fixture(scope="module")
def views(lit_views):
    return lit_views


@pytest.fixture(scope="module")
def built(views, tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    write_folder(folder / "photos", views[:6, :8])
    write_folder(folder / "queries", views[:8, 14:16])
    shutil.copy(folder / "photos" / "obj00" / "00.png", folder / "photos" / "obj03" / "copy.png")
    for output in (["people.l1q"], ["shards", "--shards", 3]):
        told = command("build", "photos", "-o", *output, cwd=folder).stderr.replace(os.sep, "/")
        assert "Set aside photos/obj03/copy.png: it is a copy of photos/obj00/00.png" in told
        assert "6 labels, 48 images" in told
    return folder


@pytest.fixture
def here(built, tmp_path, monkeypatch):
    shutil.copytree(built, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_identify_is_the_librarys_recognize(here):
    who, rows = Recognizer.load("people.l1q").recognize("queries"), records("identify", "people.l1q", "queries")
    for key, expected in [("label", who.labels), ("misfit", who.misfits), ("gap", who.gaps), ("known", who.known)]:
        assert [row[key] for row in rows] == expected.tolist()
    assert (who.known[:12].sum() >= 10, who.known[12:].any()) == (True, False)
    np.save("batch.npy", np.array([Image.open(row["query"]) for row in rows[:2]]))
    pictured = records("identify", "people.l1q", "batch.npy", "--explain", "why")
    assert [(row["gap"], Image.open(row["picture"]).format) for row in pictured] == [
        (gap, "PNG") for gap in who.gaps[:2]
    ]


def test_shards_follow_every_change_as_one_file_does(here):
    outcomes = []
    for gallery in ("people.l1q", "shards"):
        command("add", gallery, "queries/obj06")
        command("add", gallery, "queries/obj01/00.png")
        command("add", gallery, "queries/obj07/00.png", "queries/obj07/01.png", "--name", "new")
        command("rename", gallery, "obj02", "Ada Lovelace")
        command("remove", gallery, "obj00")
        command("calibrate", gallery, "--false-accept", 0.1, "--strangers", "photos/obj00")
        outcomes.append([records("info", gallery)[0], records("identify", gallery, "queries", "-k", 3)])
    facts = outcomes[0][0]
    assert facts["labels"] == ["Ada Lovelace", "new", "obj01", "obj03", "obj04", "obj05", "obj06"]
    assert (facts["images"], facts["false_accept"], facts["set_aside"]) == (45, 0.1, [])
    assert outcomes[0] == outcomes[1]
    assert len(os.listdir("shards")) == 5
    assert not any(b"obj03/copy" in path.read_bytes() for path in (here / "shards").iterdir())


@pytest.mark.parametrize("gallery", ["people.l1q", "shards"])
def test_changes_at_once_all_take_effect(here, gallery):
    lines = [["add", "queries/obj06"], ["remove", "obj00"], ["rename", "obj01", "z"]]
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda line: command(line[0], gallery, *line[1:]), lines))
    assert records("info", gallery)[0]["labels"] == ["obj02", "obj03", "obj04", "obj05", "obj06", "z"]


def test_a_cluster_gives_the_same_answers(here, views):
    expected = Recognizer.load("people.l1q").recognize("queries", 3)
    with local_client(1) as client:
        people = ShardedRecognizer.load("shards", client=client)
        for _ in range(2):
            who = people.recognize("queries", 3)
            for name in ("labels", "gaps", "known", "misfits"):
                np.testing.assert_array_equal(getattr(who, name), getattr(expected, name))
            # It goes on with what it loaded, though the folder has changed.
            with ShardedRecognizer.edit("shards") as stored:
                stored.remove(stored.labels[0])
        people.add(views[7, :4], "new")
        assert people.recognize(views[7, 0]).labels == "new"
        with pytest.raises(ValueError, match=r"ShardedRecognizer\.load"):
            ShardedIndex("shards", client)


@pytest.mark.skipif(os.name == "nt", reason="a mapped file would block the next change")
def test_a_worker_keeps_a_recogniser_open_until_its_files_change(here):
    paths = sorted(map(str, (here / "shards").glob("*.l1q")))
    files = {path: _cache.stamp_of(path) for path in paths}
    assert _cache.open_recognizer(files) is _cache.open_recognizer(dict(files))
    os.utime(paths[-1], (0, 0))
    with pytest.raises(_cache.ShardReplacedError):
        _cache.open_recognizer(files)
    assert not _cache._joined


def test_csv_keeps_text_as_text(here):
    command("rename", "people.l1q", "obj01", '=1+1,"x"')
    shutil.copy("photos/obj01/00.png", "@me.png")
    lines = command("identify", "people.l1q", "@me.png", "queries/obj07/00.png", "--csv", "-k", 2).stdout.splitlines()
    member, stranger = csv.DictReader(lines)
    assert (member["query"], member["label"], member["known"]) == ("'@me.png", '\'=1+1,"x"', "True")
    assert (stranger["label"], stranger["known"], float(stranger["distance_2"]) > 0.3) == ("", "False", True)


def test_evaluate_counts_the_decisions(here):
    row = records("evaluate", "photos", "--queries", "queries")[-1]
    who = Recognizer.load("people.l1q").recognize("queries")
    assert (row["method"], row["queries"], row["strangers"]) == ("recognizer", 12, 4)
    assert (row["members_refused"], row["strangers_let_in"]) == (12 - who.known[:12].sum(), who.known[12:].sum())
    assert "strangers let in: " in command("evaluate", "photos").stdout


def test_the_commands_change_a_plain_index_too(here):
    command("build", "photos", "-o", "plain.l1q", "--pixels", "--exclude", "copy.png")
    command("add", "plain.l1q", "queries/obj06/00.png", "--name", "new")
    command("rename", "plain.l1q", "obj00", "first")
    command("calibrate", "plain.l1q", "--strangers", "queries/obj07")
    facts = records("info", "plain.l1q")[0]
    assert (facts["kind"], facts["labels"][0], facts["labels"][-1]) == ("plain index", "first", "new")
    assert not any(row["known"] for row in records("identify", "plain.l1q", "queries/obj07"))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("add people.l1q queries/obj07/00.png", "--name"),
        ("add people.l1q queries/obj07 --rank 3", "--rank"),
        ("add people.l1q missing.png --name a", "No such file"),
        ("rename people.l1q obj00 obj01", "taken"),
        ("tune people.l1q queries", "--pixels"),
        ("identify people.l1q queries --csv --json", "either"),
        ("remove shards/shard-0000.l1q obj00", "name its folder"),
        ("remove shards/roster.l1q obj00", "name their folder"),
        ("remove shards nobody", "nobody"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(here, line, message):
    def files():
        return {path: path.read_bytes() for path in [here / "people.l1q", *(here / "shards").iterdir()]}

    before = files()
    (error,) = command(*line.split(), status=1).stderr.splitlines()
    assert message in error
    assert files() == before
