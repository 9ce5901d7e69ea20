"""The recogniser, on rendered objects. tests/test_real_data.py has it on faces."""

import copy
import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import distance_by_highs, write_folder
from l1query import ConfusionWarning, ImageError, Index, IndexFileError, Recognizer, SetAsideWarning, UnknownLabelError
from l1query._synthetic import texture
from PIL import Image

DATA = Path(__file__).parent / "data"
NAMES = np.array([f"obj{at:02}" for at in range(12)])


def enrol(views, objects, **options):
    return Recognizer.from_images(views[objects, :8].reshape(-1, 40, 40), np.repeat(NAMES[objects], 8), **options)


@pytest.fixture(scope="module")
def views(lit_views):
    return lit_views


@pytest.fixture(scope="module")
def probes(views):
    return views[:, 14:].reshape(-1, 40, 40), np.repeat(np.arange(12), 6)


@pytest.fixture(scope="module")
def enrolled(views):
    return enrol(views, range(8))


@pytest.fixture
def people(enrolled):
    return copy.copy(enrolled)


@pytest.fixture
def saved(tmp_path):
    def saved(people):
        people.save(tmp_path / "saved")
        return (tmp_path / "saved").read_bytes()

    return saved


def decisions(people, images):
    who = people.recognize(images)
    return np.where(who.known, who.labels, "").tolist()


def recompressed(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=95)
    return np.asarray(Image.open(file))


@pytest.mark.parametrize("count", [1, 2, 3, 8])
def test_members_are_known_and_strangers_are_not(views, probes, count):
    who, member = enrol(views, range(count)).recognize(probes[0]), probes[1] < count
    assert np.mean((who.known & (who.labels == NAMES[probes[1]]))[member]) >= 0.75
    assert np.mean(who.known[~member]) <= 0.08


@pytest.mark.parametrize("count", [1, 8])
def test_walls_and_noise_are_never_known(views, rng, count):
    walls = [150 + rng.normal(0, 2, (40, 40)) + rng.normal() * np.arange(40) for _ in range(30)]
    others = [*rng.uniform(0, 255, (10, 40, 40)), *(texture((40, 40), rng, 2) for _ in range(20)), np.zeros((40, 40))]
    people = enrol(views, range(count), false_accept=0.5)
    assert not people.recognize(walls + others).known.any()
    assert people.recognize(others[-1]).misfits == 1
    # A blank has no pose to seek.
    assert people.recognize(walls, k=count).masks.all()


def test_a_noisy_camera_lets_no_more_strangers_into_one_label(views, rng):
    noisy = views + 20 + rng.normal(0, 4, views.shape)
    assert np.mean([enrol(noisy, [at]).recognize(noisy[4:, 8:].reshape(-1, 40, 40)).known for at in range(4)]) <= 0.08


def test_the_answer_is_the_exact_fit_of_the_aligned_description(people, probes):
    for image in probes[0][7], np.roll(probes[0][7], 1, axis=0):
        who = people.recognize(image, k=3)
        description = people.describe(image, who.labels)
        assert who.masks.all()
        assert who.misfits == pytest.approx(distance_by_highs(people.index.basis(who.labels), description), rel=1e-5)
        assert who.gaps == who.runners_up.distances[0] / who.misfits
    scan = people.index.distances(people.describe(probes[0][7]))
    assert who.labels == people.labels[np.argmin(scan)]
    assert people.recognize(image, among=["obj05", "obj06"]).known is False


def test_every_way_to_give_an_image_agrees(people, probes, tmp_path):
    image = probes[0][0]
    Image.fromarray(image).save(path := tmp_path / "one.png")
    rgba = np.stack([image] * 3 + [np.full_like(image, 255)], axis=-1)
    ways = [
        path,
        str(path),
        Image.open(path),
        image.tolist(),
        rgba,
        rgba[..., :3] / 1,
        image[..., None],
        image / 255,
        image * 4.0,
    ]
    expected = pytest.approx(people.recognize(image).misfits, rel=1e-5)
    assert [people.recognize(way).misfits for way in ways] == [expected] * len(ways)
    assert people.recognize(ways).misfits.tolist() == [expected] * len(ways)
    assert people.recognize(tmp_path).misfits.tolist() == [expected]
    assert people.recognize([Image.fromarray(image).resize((300, 290)), (image - 99.0) / 50]).known.all()
    assert people.recognize([]).known.shape == (0,)


@pytest.mark.parametrize(
    ("image", "error", "message"),
    [
        (np.ones((40, 80)), ImageError, "80x40, but the gallery's have the proportions of 48x48"),
        (np.ones(1600), ImageError, r"shape \(1600,\)"),
        ([np.ones((40, 40)), np.full((40, 40), np.nan)], ValueError, r"images\[1\]: the level at \[0, 0\] is NaN"),
        (np.ones((40, 40, 4)), ImageError, "transparency"),
        ("missing.png", ImageError, "missing.png"),
        (None, TypeError, "NoneType"),
    ],
)
def test_a_bad_image_is_named_and_changes_nothing(people, saved, image, error, message):
    before = saved(people)
    for call in (people.recognize, lambda image: people.add(image, "obj00")):
        with pytest.raises(error, match=message):
            call(image)
    assert saved(people) == before


def test_size_stretches(views):
    people = enrol(views, range(3), size=(60, 30))
    assert (people.shape, people.scaled) == ((68, 34), True)
    assert people.recognize(Image.fromarray(views[1, 0]).resize((200, 60))).labels == "obj01"


def test_growing_and_shrinking_give_the_file_of_a_fresh_start(views, tmp_path, saved):
    folder = write_folder(tmp_path / "photos", views[:7, :10])
    people = Recognizer.from_images(folder / "obj06")
    for name in ["obj03", "obj00", "obj05", "obj01", "obj02", "obj04"]:
        paths = sorted((folder / name).iterdir())
        people.add(paths[:8], name)
        people.add(paths[8:], [name] * 2)
    people.rename("obj01", "other")
    people.remove(["obj05"])
    people.rename("other", "obj01")
    assert saved(people) == saved(Recognizer.from_images(folder, exclude="obj05", threads=1))
    assert b"obj05" not in saved(people)


def test_harmful_images_are_named_and_set_aside(enrolled, views, probes, rng, saved):
    extra = {
        "blank": (150 + rng.normal(0, 2, (40, 40)), "obj00", None),
        "duplicate": (views[1, 3], "obj01", "obj01"),
        "duplicate elsewhere": (recompressed(views[2, 0]), "obj05", "obj02"),
        "misfiled": (views[3, 15], "obj06", "obj03"),
    }
    images, labels, others = zip(*extra.values(), strict=True)
    with pytest.warns(SetAsideWarning, match=r"set aside 12 images. images\[64\]: it is blank"):
        people = Recognizer.from_images(
            [*views[:8, :8].reshape(-1, 40, 40), *images, *views[4, :8]],
            [*np.repeat(NAMES[:8], 8), *labels, *["obj04 copy"] * 8],
        )
    notes = {note.name: (note.reason, note.other) for note in people.report.set_aside}
    expected = [(kind.split()[0], other) for kind, other in zip(extra, others, strict=True)] + [
        ("duplicate", "obj04")
    ] * 8
    assert notes == {f"images[{at}]": note for at, note in enumerate(expected, 64)}
    assert people.threshold == pytest.approx(enrolled.threshold, rel=0.01)
    assert decisions(people, probes[0]) == decisions(enrolled, probes[0])
    people.remove(["obj03", "obj04"])
    assert not any(name in saved(people) for name in (b"obj03", b"obj04", b"images[67]"))


def test_of_two_copies_the_one_under_the_wrong_label_goes(people, views):
    people.add(views[9, 0], "obj00")
    with pytest.warns(SetAsideWarning):
        (note,) = people.add(views[9, :8], "obj09")
    assert (note.label, note.reason, note.other) == ("obj00", "duplicate", "obj09")
    assert [len(people.crops(name)) for name in ("obj00", "obj09")] == [8, 8]
    people.remove("obj09")
    assert (len(people.crops("obj00")), people.report.set_aside) == (8, ())


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_a_burst_of_misfiled_frames_does_not_cover_for_itself(people, views, rng):
    burst = [np.roll(views[2, 10], shift, axis=1) + rng.normal(0, 1, (40, 40)) for shift in (0, 1, -1)]
    assert [(note.reason, note.other) for note in people.add(burst, "obj05")] == [("misfiled", "obj02")] * 3


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_an_empty_scene_is_not_enrolled(people, rng):
    door = 100 + 60.0 * (np.arange(40) > 17) + 30 * texture((40, 40), rng, 2)
    assert [note.reason for note in people.add(door, "obj00")] == ["unlike"]
    assert not people.recognize(0.9 * door)


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_the_original_folder_outlasts_its_copy_and_a_second_offer(views, tmp_path):
    people = Recognizer.from_images(write_folder(tmp_path, views[[0, 0, 1], :4], ["bob", "Copy of bob", "cy"]))
    assert people.labels.tolist() == ["bob", "cy"]
    assert all("enrolled already" in str(note) for note in people.add(tmp_path / "cy"))
    assert {note.label for note in people.report.set_aside} == {"Copy of bob"}


def test_a_member_among_the_strangers_locks_nobody_out(people, views, probes):
    with pytest.warns(SetAsideWarning, match=r"strangers\[0\]: it is given as a stranger, but looks like 'obj03'"):
        people.calibrate(0.01, [views[3, 0], *views[8:, :5].reshape(-1, 40, 40)])
    assert (people.report.strangers, people.recognize(probes[0][:48]).known.mean() > 0.8) == (20, True)


def test_one_object_under_two_names_harms_no_other(people, enrolled, views, probes):
    with pytest.warns(ConfusionWarning, match="'obj00' and 'twin' look alike"):
        people.add(views[0, 8:14], "twin")
    others = probes[0][probes[1] > 0]
    assert np.mean(np.equal(decisions(people, others), decisions(enrolled, others))) > 0.95
    assert (people.report.confused, people.report.set_aside) == ((("obj00", "twin"),), ())


def test_the_report_says_when_it_cannot_tell(people, views):
    report, few = people.report, enrol(views, range(2)).report
    assert (report.images, report.strangers_known <= 0.05, report.members_known > 0.8) == (64, True, True)
    assert (few.strangers_known, few.members_known, str(few).count("too few")) == (None, None, 2)


def test_real_strangers_make_it_stricter_and_are_kept(views, saved):
    people, strangers = enrol(views, [0], false_accept=0.5), views[1:].reshape(-1, 40, 40)
    lenient = people.recognize(strangers).known.mean()
    people.calibrate(0.02, strangers)
    assert people.recognize(strangers).known.mean() <= 0.02 < lenient
    assert people.report.strangers_known == pytest.approx(people.recognize(strangers).known.mean())
    people.add(views[1, :8], "obj01")
    assert people.recognize(views[1, 8:]).known.mean() > 0.7
    assert people.recognize(strangers[20:]).known.mean() <= 0.04
    people.calibrate(0.5, [])
    assert people.threshold == enrol(views, [0, 1], false_accept=0.5).threshold


def test_mistakes_are_explained(people, views):
    for call, error, message in [
        (lambda: people.rename("obj00", "obj01"), ValueError, "taken"),
        (lambda: people.rename("obj00", 3), ValueError, "all ints or all strings"),
        (lambda: people.add(views[9, 0], 3), ValueError, "all ints or all strings"),
        (lambda: people.remove(["obj00", "nobody"]), UnknownLabelError, "nobody"),
        (lambda: people.add(views[9, :3], ["a", "b"]), ValueError, "3 images and 2 labels"),
        (lambda: people.add(views[9, :3]), ValueError, "labels is needed"),
        (lambda: people.add(views[9, 0], ""), ValueError, "empty"),
        (lambda: bool(people.recognize(views[0])), ValueError, "known"),
        (lambda: people.calibrate(5), ValueError, "false_accept"),
        (lambda: people.recognize(views[0, 0], among=[]), ValueError, "among has no labels"),
        (lambda: Recognizer.from_images(np.zeros((2, 40, 40)), "a"), ValueError, "no image can be used"),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert len(people) == 8
    people.remove(people.labels)
    with pytest.raises(ValueError, match="no labels"):
        people.recognize(views[0, 0])


def test_changes_from_threads_all_take_effect(people, views):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda at: people.add(views[at, :3], NAMES[at]), range(8, 12)))
    assert people.labels.tolist() == NAMES.tolist()


def test_an_interrupted_change_changes_nothing(people, views, saved):
    def stop(done, total):
        raise KeyboardInterrupt

    before = saved(people)
    with pytest.raises(KeyboardInterrupt):
        people.add(views[8:].reshape(-1, 40, 40)[:60], np.repeat(NAMES[8:11], 20), progress=stop)
    assert saved(people) == before


@pytest.mark.parametrize("mmap", [False, True])
def test_files_and_pickles(people, probes, views, tmp_path, mmap):
    people.save(path := tmp_path / "people.l1q")
    for other in (Recognizer.load(path, mmap), pickle.loads(pickle.dumps(people)), copy.deepcopy(people)):
        assert (other.report, decisions(other, probes[0])) == (people.report, decisions(people, probes[0]))
    with Recognizer.edit(path) as stored:
        stored.add(views[9, :4], "new")
    assert Recognizer.load(path, mmap).recognize(views[9, 0]).labels == "new"
    with pytest.raises(IndexFileError, match=r"Recognizer\.load"):
        Index.load(path, mmap)


def test_damage_to_any_part_is_caught(people, tmp_path, saved):
    contents = saved(people)
    for tensor in safetensors.numpy.load(contents).values():
        if tensor.nbytes >= 16:
            damaged = bytearray(contents)
            damaged[contents.rindex(tensor.tobytes()) + tensor.nbytes // 2] ^= 1
            (tmp_path / "damaged").write_bytes(damaged)
            with pytest.raises(IndexFileError, match="damaged"):
                Recognizer.load(tmp_path / "damaged")


def waves(frequency, tilt=0.0):
    y, x = np.mgrid[:48, :48]
    return (2 + np.sin(frequency * (y * y + 2 * x * x))) * np.exp(tilt * x)


@pytest.mark.parametrize("mmap", [False, True])
def test_version_2_opens(mmap):
    """It has `waves(0.005)` twice, once tilted, and `waves(0.003)`; a blank set aside; and one stranger."""
    people = Recognizer.load(DATA / "version-2.l1q", mmap)
    assert (people.labels.tolist(), people.report.images, people.report.false_accept) == (["fine", "wide"], 3, 0.1)
    assert [str(note) for note in people.report.set_aside] == ["images[3]: it is blank, or mostly noise"]
    np.testing.assert_allclose(people.crops("wide")[0], waves(0.003) / waves(0.003).mean(), rtol=1e-6)
    # Today's description has to be the one that its subspaces were made from.
    assert people.recognize([waves(0.005), waves(0.003)]).misfits == pytest.approx([0, 0], abs=1e-4)
    people.add(waves(0.003, 0.03), "wide")
    assert decisions(people, [waves(0.003, 0.01), waves(0.003).T]) == ["wide", ""]


def test_plain_files_open_as_recognisers(probes, views, tmp_path):
    index = Index.from_samples(views[:, :14].reshape(-1, 40, 40), np.repeat(np.arange(12), 14), rank=5)
    index.save(path := tmp_path / "plain.l1q")
    with Recognizer.edit(path) as people:
        assert people.is_plain
        np.testing.assert_array_equal(people.recognize(probes[0]).gaps, index.recognize(probes[0]).gaps)
        people.rename(3, 30)
        people.remove([10, 11])
        people.add(views[11], 11)
        with pytest.raises(ValueError, match="keeps no images"):
            people.add(views[0, 15], 0)
        people.calibrate(0.1, views[10])
        assert people.recognize(views[10]).known.mean() <= 0.1
    assert Index.load(path).labels.tolist() == [0, 1, 2, 30, 4, 5, 6, 7, 8, 9, 11]
    assert Index.load(path).nearest(views[3, 15]) == 30
    released, query = Recognizer.load(DATA / "version-1.l1q"), np.sqrt(np.arange(100.0))
    assert released.recognize(query).gaps == Index.load(DATA / "version-1.l1q").recognize(query).gaps
