"""Whole photographs: detectors, boxes, and the pictures of both."""

import csv
import io
import json
import pickle
import shutil
import sys

import numpy as np
import pytest
from helpers import command, write_folder
from l1query import ImageError, Recognizer, SetAsideWarning, plot, read_image
from l1query._recognizer import _faces
from PIL import Image
from scipy import ndimage


def spots(image):
    """A box around each bright thing on a black table."""
    parts = ndimage.find_objects(
        ndimage.label(ndimage.binary_dilation(np.atleast_3d(image)[..., 0] > 0, iterations=2))[0]
    )
    return [(across.start, down.start, across.stop - across.start, down.stop - down.start) for down, across in parts]


def table(*things):
    """Each thing is a view, its left and top, and its side."""
    scene = Image.new("L", (260, 150))
    for view, left, top, side in things:
        scene.paste(
            Image.fromarray(np.where(np.hypot(*np.mgrid[:40, :40] - 19.5) < 19, view | 1, 0)).resize((side, side)),
            (left, top),
        )
    return np.asarray(scene)


@pytest.fixture(scope="module")
def things(lit_views):
    scenes = [
        table((view, 9 * at, 60 - 4 * at, 50 + 2 * at)) for views in lit_views[:5] for at, view in enumerate(views[:10])
    ]
    return Recognizer.from_images(scenes, np.repeat(list("abcde"), 10), find=spots)


def test_every_subject_is_named_largest_first(things, lit_views):
    scene = table((lit_views[1, 15], 10, 80, 50), (lit_views[3, 15], 150, 20, 70), (lit_views[9, 15], 75, 5, 60))
    who = things.recognize_all(scene)
    assert np.where(who.known, who.labels, "?").tolist() == ["d", "?", "b"]
    assert who.boxes.tolist() == sorted(map(list, spots(scene)), key=lambda box: -box[2])
    assert things.recognize(scene).boxes.tolist() == who[0].boxes.tolist()
    assert [face.labels for face in who] == who.labels.tolist()
    assert things.compare(scene, "b", who.boxes[2]).errors.mean() < things.compare(scene, "b").errors.mean()
    texts = [text.get_text() for text in plot.explanation(things, scene, who).axes[0].texts]
    assert texts == ["1: d", "2: unknown", "3: b"]


def test_an_empty_photograph_is_no_error(things, lit_views):
    who = things.recognize([table(), table((lit_views[2, 15], 30, 30, 60)), table()], k=3)
    assert (who.labels.tolist(), who.known.tolist()) == (["", "c", ""], [False, True, False])
    assert (who.boxes[[0, 2]].any(), who.runners_up.labels[0].tolist()) == (False, ["", ""])
    assert (things.recognize(table()).known, len(things.recognize_all(table()))) == (False, 0)
    assert plot.explanation(things, table()).get_suptitle() == "no face found"


def test_an_empty_photograph_gets_nobodys_label(lit_views):
    scenes = [table((views[0], 30, 30, 60)) for views in lit_views[:2]]
    things = Recognizer.from_images(scenes, [-1, -2], find=spots)
    assert things.recognize([table(), *scenes]).labels.tolist() == [-3, -1, -2]


def test_enrolment_reports_empty_and_crowded_photographs(things, lit_views, tmp_path):
    one, other = (lit_views[7, 0], 10, 10, 60), (lit_views[8, 0], 150, 10, 40)
    folder = write_folder(tmp_path / "new", np.array([[table(), table(one, other), table(one)]]), ["f"])
    more = pickle.loads(pickle.dumps(things))
    for _ in range(2):
        with pytest.warns(SetAsideWarning, match=r"00.png: no face was found in it; .*01.png: several faces"):
            more.add(folder)
    assert ([note.reason for note in more.report.set_aside], len(more.crops("f"))) == (["faceless", "crowded"], 1)
    marks = [text.get_text() for text in plot.sheet(more).axes[0].texts]
    assert marks == [*"abcdef", "faceless\n00.png", "crowded\n01.png"]
    more.remove("f")
    assert more.report.set_aside == ()


def test_a_function_is_given_again_to_a_loaded_gallery(things, lit_views, tmp_path):
    things.save(path := tmp_path / "things.l1q")
    scene = table((lit_views[0, 15], 30, 30, 60))
    assert Recognizer.load(path, find=spots).recognize(scene).misfits == things.recognize(scene).misfits
    with Recognizer.edit(path) as stored:
        stored.remove("e")
        with pytest.raises(ValueError, match=r"Recognizer.load\(path, find="):
            stored.recognize(scene)
    with pytest.raises(ValueError, match="find cannot change that"):
        Recognizer.load(path, find="faces")


@pytest.mark.parametrize(
    "boxes", [[(1, 2, 3)], "box", [(0.1, 0.2, 0.5, 0.5)], [(300, 0, 20, 20)], [(0, 0, np.nan, 9)], 7]
)
def test_bad_boxes_are_named(boxes):
    with pytest.raises(ValueError, match=r"images\[0\]: .*\(left, top, width, height\)"):
        Recognizer.from_images([table()], "a", find=lambda _: boxes)


def test_mistakes_say_what_to_install_or_pass(lit_views, tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "photos", lit_views[:2, :3])
    with pytest.raises(ValueError, match="--find faces"):
        Recognizer.from_images(folder).recognize_all(lit_views[0, 0])
    with pytest.raises(ValueError, match="find must be None"):
        Recognizer.from_images(folder, find="face")
    Image.fromarray(lit_views[0, 9]).resize((44, 44)).save(folder / "obj00" / "larger.png")
    with pytest.raises(ImageError, match=r"larger.png is 44x44.*size=.*--find faces"):
        Recognizer.from_images(folder)
    assert len(Recognizer.from_images(folder, size=(40, 40))) == 2
    monkeypatch.setattr(_faces, "_idle", type(_faces._idle)())
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ImportError, match=r"pip install \".\[faces\]\""):
        Recognizer.from_images(folder, find="faces")


@pytest.fixture(scope="module")
def caltech(data):
    return [sorted(folder.glob("*.jpg")) for folder in sorted((data / "caltech").iterdir())]


@pytest.fixture(scope="module")
def people(caltech):
    return Recognizer.from_images(
        [path for album in caltech[:8] for path in album[:3]], np.repeat(range(8), 3), find="faces"
    )


def test_members_are_known_in_uncropped_photographs(people, caltech):
    paths, truth = zip(*((path, at) for at, album in enumerate(caltech) for path in album[5:13]), strict=True)
    who, is_member = people.recognize(paths), np.less(truth, 8)
    assert np.mean((who.known & (who.labels == truth))[is_member]) >= 0.93
    assert np.mean(who.known[~is_member]) <= 0.06


def test_a_second_label_lets_in_no_lookalike_whom_the_first_refused(caltech):
    people = Recognizer.from_images([*caltech[2][:4], *caltech[12][:4]], [2] * 4 + [12] * 4, find="faces")
    assert people.recognize(caltech[6]).known.mean() <= 0.1


def test_a_face_is_found_however_the_photograph_comes(people, caltech, tmp_path):
    image, box = Image.open(caltech[2][9]), people.recognize(caltech[2][9]).boxes
    (exif := Image.Exif())[0x0112] = 6
    image.resize((8 * image.width, 8 * image.height)).rotate(90, expand=True).save(tmp_path / "large.jpg", exif=exif)
    large = people.recognize(tmp_path / "large.jpg")
    assert (large.labels, large.known) == (2, True)
    np.testing.assert_allclose(large.boxes / 8, box, atol=12)
    tight = image.crop(np.append(box[:2], box[:2] + box[2:]).tolist())
    ways = [np.asarray(image) / 255, 16 * read_image(image).astype(np.uint16), image.rotate(14), tight]
    who = people.recognize(ways)
    assert (who.labels.tolist(), who.known.all()) == ([2] * len(ways), True)


def test_the_commands(caltech, tmp_path):
    for name, album in zip("abcd", caltech, strict=False):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for path in album[:2]:
            shutil.copy(path, tmp_path / "photos" / name)
    party = Image.new("RGB", (1500, 340))
    for at, album in enumerate([caltech[0], caltech[2], caltech[11]]):
        party.paste(Image.open(album[8]), (500 * at, 0))
    party.save(tmp_path / "party.jpg")
    Image.new("L", (300, 200), 90).save(tmp_path / "photos" / "a" / "wall.png")

    built = command("build", "photos", "-o", "people", "--find", "faces", "--sheet", "sheet", cwd=tmp_path)
    assert "wall.png: no face was found" in built.stderr
    arguments = "identify", "people", "party.jpg", "photos/a/wall.png", "--all"
    faces = list(map(json.loads, command(*arguments, "--json", "--explain", "why", cwd=tmp_path).stdout.splitlines()))
    assert sorted((face["box"][0] // 500, face["known"] and face["label"]) for face in faces[:3]) == [
        (0, "a"),
        (1, "c"),
        (2, False),
    ]
    assert (faces[3]["label"], faces[3]["box"]) == (None, [0] * 4)
    assert all(
        Image.open(tmp_path / name).width > 500 for name in ("sheet.png", faces[0]["picture"], faces[3]["picture"])
    )
    rows = csv.DictReader(io.StringIO(command(*arguments, "--csv", cwd=tmp_path).stdout))
    assert [int(row["left"]) for row in rows] == [face["box"][0] for face in faces]
    assert "no face found" in command(*arguments, cwd=tmp_path).stdout
    scores = json.loads(command("evaluate", "photos", "--find", "faces", "--json", cwd=tmp_path).stdout)
    assert (scores["right"], scores["queries"]) == (4, 4)
