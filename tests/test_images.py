"""Folders of images."""

import io
import json
import os
import re
import struct
import warnings
import zlib

import numpy as np
import pytest
from helpers import command, write_folder
from l1query import ImageError, Index, load_images
from PIL import Image


@pytest.fixture
def picture(views):
    return views[0, 0, :, 4:36]


def test_order_labels_and_scaling(views, tmp_path):
    write_folder(tmp_path, views[:2, :3], ["zoé", "ada 名"])
    images, labels, paths = load_images(tmp_path)
    np.testing.assert_array_equal(images, views[[1, 0], :3].reshape(6, 40, 40))
    assert labels.tolist() == ["ada 名"] * 3 + ["zoé"] * 3
    assert paths[1] == tmp_path / "ada 名" / "01.png"
    np.testing.assert_array_equal(load_images(tmp_path, threads=1)[0], images)
    assert load_images(str(tmp_path), shape=(20, 10))[0].shape == (6, 20, 10)
    for exclude, left in [("00*", 4), (["00*", "*2.png"], 2), ("zoé", 3), ("ada*/01.png", 5)]:
        assert len(load_images(tmp_path, exclude=exclude)[0]) == left


def test_what_is_read_and_what_is_passed_over(picture, tmp_path):
    for folder in ("a/session", "empty", "__MACOSX/a", ".git/a"):
        (tmp_path / folder).mkdir(parents=True)
    read = ["a/plain", "a/session/x.png", "a/subject01.happy"]
    for name in [*read, "a/x.png.bak", "a/x.pgm.BAD", "a/._x.png", "__MACOSX/a/x.png", ".git/a/x.png", "cover.png"]:
        Image.fromarray(picture).save(tmp_path / name, format="PNG")
    junk = {
        ".DS_Store": b"\0\0\0\1Bud1",
        "Thumbs.db": b"\xd0\xcf\x11\xe0",
        "notes.txt": b"P1 was late",
        "README": b"BMI data" * 9,
    }
    for name, contents in (junk | {"nothing": b"", "list.info": "é".encode("utf-16")}).items():
        (tmp_path / "a" / name).write_bytes(contents)
    if os.name == "posix":
        (tmp_path / "a" / "loop").symlink_to(tmp_path)
        os.mkfifo(tmp_path / "a" / "pipe.png")
    with pytest.warns(UserWarning, match="passed over") as told:
        assert load_images(tmp_path)[2] == [tmp_path / name for name in read]
    named = [name for warning in told for name in re.findall(r"[/\\]([\w.]+)(?:,|\. Use)", str(warning.message))]
    assert sorted(named) == ["._x.png", "cover.png", "empty", "list.info", "x.pgm.BAD", "x.png.bak"]
    assert {warning.filename for warning in told} == {__file__}
    with warnings.catch_warnings(action="error"):
        load_images(tmp_path, exclude=named)


@pytest.mark.parametrize(("name", "kind"), [("IMG_1.MOV", "video"), ("IMG_1.NEF", "camera raw"), ("x.svg", "SVG")])
def test_what_a_viewer_would_show_is_not_passed_over(views, tmp_path, name, kind):
    write_folder(tmp_path, views[:2, :2])
    (tmp_path / "obj01" / name).write_bytes(bytes(range(200)))
    with pytest.raises(ImageError, match=f"{name}: the {kind} file.*exclude"):
        load_images(tmp_path)
    assert len(load_images(tmp_path, exclude=name)[0]) == 4


@pytest.mark.parametrize("shape", [None, (20, 20)])
def test_a_folder_that_mixes_depths(views, tmp_path, shape):
    write_folder(tmp_path, views[:2, :3])
    shallow = load_images(tmp_path, shape)[0]
    Image.fromarray(views[1, 1].astype(np.uint16)).save(tmp_path / "obj01" / "01.png")
    mixed = load_images(tmp_path, shape)[0]
    assert (shallow.dtype, mixed.dtype) == (np.uint8, np.float32)
    np.testing.assert_array_equal(np.delete(mixed, 4, 0), np.delete(shallow, 4, 0))
    assert np.abs(257 * mixed[4] - shallow[4]).mean() < 0.5


def test_the_commands_lose_no_level(views, tmp_path):
    """Values below 256 in 16-bit files would be 0 or 1 in 8 bits."""
    answers = []
    for dtype in ("uint8", "uint16"):
        folder = tmp_path / dtype
        write_folder(folder / "photos", views[:6, :10].astype(dtype))
        write_folder(folder / "asked", views[:6, 10:12].astype(dtype))
        command("build", folder / "photos", "-o", folder / "index", "--rank", 4)
        lines = command("identify", folder / "index", folder / "asked", "--json").stdout.splitlines()
        answers.append((Index.load(folder / "index").threshold, [json.loads(line) for line in lines]))
    (threshold, shallow), (deep_threshold, deep) = answers
    assert deep_threshold == pytest.approx(threshold, rel=0.01)
    assert [who["label"] for who in deep] == [who["label"] for who in shallow]
    assert [257 * who["distance"] for who in deep] == pytest.approx([who["distance"] for who in shallow], rel=0.01)


@pytest.mark.parametrize(("name", "length"), [("x.png", 0), ("x.png", 20), ("x.png", 300), ("x.happy", 20), ("x", 300)])
def test_a_damaged_image_is_named(views, tmp_path, name, length):
    write_folder(tmp_path, views[:2, :2])
    (tmp_path / "obj00" / name).write_bytes((tmp_path / "obj00" / "00.png").read_bytes()[:length])
    with pytest.raises(ImageError, match=re.escape(f"{name}: the") + ".*damaged"):
        load_images(tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [9500, 100_000])
def test_a_huge_claim_is_refused(picture, tmp_path, side):
    Image.fromarray(picture).save(buffer := io.BytesIO(), "png")
    header = b"IHDR" + struct.pack(">II", side, side) + buffer.getvalue()[24:29]
    (tmp_path / "a").mkdir()
    (tmp_path / "a" / "x.png").write_bytes(
        buffer.getvalue()[:12] + header + struct.pack(">I", zlib.crc32(header)) + buffer.getvalue()[33:]
    )
    with pytest.raises(ImageError, match=r"x\.png.*limit"):
        load_images(tmp_path)


def test_mixed_sizes(views, picture, tmp_path):
    write_folder(tmp_path, views[:2, :3])
    Image.fromarray(picture).save(tmp_path / "obj00" / "0.png")
    with pytest.raises(ImageError, match=r"6 of 40x40, 1 of 32x40.*obj00.0\.png is 32x40.*Exclude.*scale"):
        load_images(tmp_path)
    assert len(load_images(tmp_path, shape=(8, 8))[0]) == 7


def test_labels_in_names(picture, tmp_path):
    for name in ("ada_1.png", "ada_2.png", "bob_1.png"):
        Image.fromarray(picture).save(tmp_path / name)
    assert load_images(tmp_path, label="[a-z]+")[1].tolist() == ["ada", "ada", "bob"]
    assert load_images(tmp_path, label=r"_(\d)")[1].tolist() == ["1", "1", "2"]
    for label, message in [(None, "subfolder"), ("ada", "bob_1.png.*no label"), ("(", "not a regular expression")]:
        with pytest.raises(ValueError, match=message):
            load_images(tmp_path, label=label)


@pytest.mark.skipif(os.name != "posix", reason="links")
@pytest.mark.parametrize("name", ["zed", "obj00/session", "obj00/x.png"])
def test_a_broken_link_is_an_error(views, tmp_path, name):
    photos, output = write_folder(tmp_path / "photos", views[:2, :6]), tmp_path / "index"
    (photos / name).symlink_to(tmp_path / "unmounted")
    for label in (None, r"\d"):
        with pytest.raises(ImageError, match=f"{name}: the link's target.*unmounted, is missing"):
            load_images(photos, label=label)
    assert "unmounted" in command("build", photos, "-o", output, status=1).stderr
    assert not output.exists()
    assert len(load_images(photos, exclude=name)[0]) == 12


def test_the_commands_name_all_that_may_be_a_picture_or_a_label(views, tmp_path):
    photos = write_folder(tmp_path / "photos", views[:4, :6], ["ada", "bob", ".cy", ".di"])
    missed = [".cy", ".di", "ed", "flo", "ed/0", "ed/1", "ada/x.bak", "ada/y.bak"]
    for name in ("ed", "flo"):
        (photos / name).mkdir()
    for name in missed[4:]:
        Image.fromarray(views[0, 0]).save(photos / name, "TGA")
    for at in range(30):
        (photos / "flo" / f"{at}.txt").write_text("notes")
        (photos / "ada" / f"._{at}.png").write_bytes(b"\0\5\x16\7")
    told = command("build", photos, "-o", tmp_path / "index", "--rank", 2).stderr
    assert {str(photos / name) for name in missed} <= set(told.split())
    assert told.count(str(photos)) == len(missed)
