"""Misaligned queries and galleries, colour, and defects."""

import pickle

import numpy as np
import pytest
from l1query import ConfusionWarning, Recognizer
from l1query._synthetic import misaligned, texture
from PIL import Image, ImageDraw

SHAPE = (48, 48)


def lit(patterns, count, rng):
    """Each pattern under `count` smooth lights, and the labels."""
    lights = [[0.3 + texture(SHAPE, rng, 2.5) for _ in range(count)] for _ in patterns]
    images = 120 * (0.2 + patterns[:, np.newaxis]) * lights + rng.normal(0, 1, (len(patterns), count, *SHAPE))
    return images.reshape(-1, *SHAPE), np.repeat(np.arange(len(patterns)), count)


def patterns_of(kind, count=44):
    """Like faces, which share most of their look, or like objects, which share nothing."""
    rng = np.random.default_rng(3)
    own = np.array([texture(SHAPE, rng, 1.3) for _ in range(count)])
    features = np.kron(rng.random((6, 6)) > 0.5, np.ones((8, 8)))
    return 0.7 * own + 0.3 * features if kind == "faces" else own


def right(people, images, labels):
    who = people.recognize(images)
    return np.mean(who.known & (who.labels == labels))


@pytest.fixture(scope="module", params=["faces", "objects"])
def patterns(request):
    return patterns_of(request.param)


@pytest.fixture(scope="module")
def people(patterns):
    return Recognizer.from_images(*lit(patterns[:36], 3, np.random.default_rng(0)))


def test_misaligned_members_are_known_and_strangers_are_not(people, patterns, rng):
    images, labels = lit(patterns[:36], 2, rng)
    queries = misaligned(images, 0.1, rng)
    unmoved = people.index.nearest([people.describe(query) for query in queries])
    assert right(people, queries, labels) >= 0.85
    assert np.mean(unmoved == labels) < 0.6
    assert people.recognize(misaligned(lit(patterns[36:], 10, rng)[0], 0.1, rng)).known.mean() <= 0.06


def test_it_aligns_through_a_cover(people, patterns, rng):
    images, labels = lit(patterns[:36], 1, rng)
    images[:, 34:] = 100 * texture((14, 48), rng)
    assert np.mean(people.recognize(misaligned(images, 0.05, rng)).labels == labels) >= 0.9


def test_the_shortlist_gives_the_label_that_aligning_to_all_does(people, patterns, rng):
    queries = misaligned(lit(patterns[:36], 1, rng)[0], 0.05, rng)
    assert np.mean(people.recognize(queries).labels == people.recognize(queries, k=36).labels) >= 0.97


def test_the_aligned_crop_is_the_image_before_it_moved(people, patterns, rng):
    image = lit(patterns[5:6], 1, rng)[0][0]
    compared = people.compare(np.roll(image, (3, -4), (0, 1)), 5)
    assert (compared.inside[:45, 4:].mean(), compared.inside[47].any(), compared.inside[:, :2].any()) == (
        1,
        False,
        False,
    )
    assert np.abs(compared.aligned - image / image.mean())[2:43, 6:46].mean() < 0.04


def test_an_answer_depends_on_no_batch_thread_or_instruction_set(people, patterns, rng, every_simd_level):
    images, labels = lit(patterns[:6], 1, rng)
    queries = misaligned(images, 0.05, rng)
    who = people.recognize(queries)
    assert who.labels.tolist() == labels.tolist()
    assert who.misfits.tolist() == [people.recognize(query, threads=1).misfits for query in queries]


@pytest.mark.parametrize("count", [1, 5])
def test_a_misaligned_gallery_is_aligned(rng, count):
    patterns = patterns_of("faces", 16)
    images, labels = lit(patterns, count, rng)
    people = Recognizer.from_images(moved := misaligned(images, 0.08, rng), labels)
    crops = np.concatenate([people.crops(label) for label in people.labels])

    def agreement(crops):
        edges = np.diff(np.log(crops[:, 8:-8, 8:-8]), axis=1).reshape(len(crops), -1)
        pairs = np.triu((labels == labels[:, np.newaxis]) | (count == 1), 1)
        return np.corrcoef(edges)[pairs].mean()

    assert agreement(crops) > 0.6 * agreement(images) > 3 * agreement(moved)
    assert right(people, *lit(patterns, 2, rng)) >= 0.9


def test_an_aligned_gallery_stays_and_a_stray_image_joins_it(rng):
    images, labels = lit(patterns_of("faces", 5), 6, rng)
    people = Recognizer.from_images(images[1:], labels[1:])
    people.add(np.roll(images[0], 4, axis=1), 0)
    expected = images / images.mean(axis=(1, 2), keepdims=True)
    np.testing.assert_allclose(people.crops(0)[:5], expected[1:6], rtol=1e-5)
    assert np.abs(people.crops(0)[5] - expected[0])[:, 2:42].mean() < 0.03


def test_with_one_label_the_errors_are_a_map_of_defects(rng):
    images = lit(patterns_of("objects", 1), 6, rng)[0]
    part, defective = Recognizer.from_images(images[:5], "part"), images[5].copy()
    defective[10:14, 28:38] = 5
    errors = part.compare(np.roll(defective, (2, 3), (0, 1)), "part").errors
    row, column = np.unravel_index(errors[:44, :44].argmax(), (44, 44))
    assert (8 <= row < 16, 26 <= column < 40) == (True, True)
    assert errors[8:16, 26:40].mean() > 2 * np.median(errors)


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_parts_that_differ_only_in_colour(rng, tmp_path):
    tints = np.array([[1, 0.4, 0.4], [0.4, 1, 0.4], [0.4, 0.4, 1], [1, 0.7, 0.3], [0.7, 0.7, 0.7], [1, 0.4, 1]])

    def parts(count):
        images, labels = lit(np.repeat(patterns_of("objects", 1), len(tints), axis=0), count, rng)
        return images[..., np.newaxis] * tints[labels, np.newaxis, np.newaxis], labels

    (images, labels), (queries, truth) = parts(4), parts(5)
    with pytest.warns(ConfusionWarning, match="color=True"):
        Recognizer.from_images(images, labels)
    Recognizer.from_images(images[:20], labels[:20], color=True).save(tmp_path / "parts")
    things, queries = Recognizer.load(tmp_path / "parts"), misaligned(queries, 0.05, rng)
    assert (things.color, things.report.set_aside, things.crops(0).shape) == (True, (), (4, *SHAPE, 3))
    assert right(things, queries[:25], truth[:25]) == 1
    assert not things.recognize(queries[25:]).known.any()
    assert things.recognize(queries[20, ..., 0]).labels == 4


def drawn(rng, count, sides, colour=(220, 40, 40), hole=True):
    """Views of a plate with a hole in its middle. With many `sides` it is round."""
    picture = Image.new("RGB", (96, 96), (70, 70, 70))
    ImageDraw.Draw(picture).regular_polygon((47.5, 47.5, 38), sides, fill=colour)
    if hole:
        ImageDraw.Draw(picture).ellipse((35, 35, 60, 60), fill=(70, 70, 70))
    return photographed(rng, count, picture)


def photographed(rng, count, picture):
    images = misaligned(np.repeat([np.asarray(picture, np.float32)], count, axis=0), 0.03, rng)
    return images * rng.uniform(0.7, 1.1, (count, 1, 1, 1)) + rng.normal(0, 2, images.shape)


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
@pytest.mark.parametrize("count", [3, 12])
def test_a_symmetric_part_is_known_by_one_label(rng, count):
    part = Recognizer.from_images(drawn(rng, count, 4, (230, 230, 230)), "plate")
    assert part.recognize(drawn(rng, 20, 4, (230, 230, 230))).known.mean() >= 0.9
    assert not part.recognize(drawn(rng, 10, 3, (230, 230, 230))).known.any()


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_strangers_that_get_in_make_it_stricter(rng):
    washers, nuts = (drawn(rng, 30, sides, (230, 230, 230)) for sides in (40, 10))
    parts = Recognizer.from_images(
        [*washers[:10], *drawn(rng, 10, 3, (230, 230, 230))], np.repeat(["washer", "wedge"], 10), false_accept=0.3
    )
    assert parts.recognize(nuts[20:]).known.mean() > 0.5
    parts.calibrate(0.05, nuts[:20])
    assert (parts.recognize(nuts[20:]).known.mean() <= 0.2, parts.recognize(washers[10:]).known.mean() > 0.8) == (
        True,
        True,
    )
    with pytest.raises(ValueError, match="just like a member"):
        Recognizer.from_images(washers[:10], "washer").calibrate(0.05, [washers[0], washers[1]])


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_neither_colour_nor_shape_makes_up_for_the_other(rng):
    colours = {"red": (220, 40, 40), "green": (40, 200, 40), "blue": (60, 60, 250)}
    images = np.concatenate([drawn(rng, 5, 5, colour) for colour in colours.values()])
    parts = Recognizer.from_images(images, np.repeat(list(colours), 5), color=True)
    assert right(parts, drawn(rng, 10, 5), "red") == 1
    others = [drawn(rng, 3, 5, (230, 120, 30)), drawn(rng, 3, 5, (240, 150, 160)), drawn(rng, 3, 3)]
    assert not parts.recognize(np.concatenate(others)).known.any()


def test_a_part_that_is_as_bright_as_its_ground_is_not_blank_in_colour(rng):
    blue, ground = (47, 47, 250), (70, 70, 70)
    part = Recognizer.from_images(drawn(rng, 5, 5, blue), "plate", color=True)
    assert right(part, drawn(rng, 10, 5, blue), "plate") >= 0.8
    assert not part.recognize(drawn(rng, 5, 3, blue)).known.any()
    walls = [*drawn(rng, 2, 5, ground), *rng.normal(blue, 2, (2, 96, 96, 3))]
    assert part.recognize(walls).misfits.tolist() == [1] * 4


def bars(rng, count, ends, colour=(230, 230, 230), ground=(70, 70, 70)):
    """Views of a thin part: bars from the middle to each of `ends`."""
    picture = Image.new("RGB", (96, 96), ground)
    for across, down in ends:
        ImageDraw.Draw(picture).line((48, 48, 48 + 36 * across, 48 + 36 * down), colour, 12)
    return photographed(rng, count, picture)


@pytest.mark.parametrize("ground", [(70, 70, 70), (30, 70, 170)])
def test_the_colour_of_a_thin_part_counts(rng, ground):
    def bracket(count, colour):
        return bars(rng, count, [(1, 0), (0, -1)], colour, ground)

    part = Recognizer.from_images(bracket(5, (220, 40, 40)), "red", color=True)
    assert right(part, bracket(10, (220, 40, 40)), "red") >= 0.9
    others = [bracket(3, colour) for colour in ((150, 150, 150), (255, 182, 193), (200, 200, 40))]
    assert not part.recognize(np.concatenate(others)).known.any()


@pytest.mark.parametrize("count", [4, 7])
def test_unlike_labels_let_in_no_lookalike_whom_one_label_refused(rng, count):
    arms = [(1, 0), (0, -1), (-1, 0), (0, 1), (0.7, 0.7), (-0.7, 0.7), (-0.7, -0.7)]
    shapes = [(0, 1), (0, 1, 2, 3), (1, 4, 5), (4, 6), (2, 3), (0, 5, 6), (1, 3)][:count]
    thin = [bars(rng, 5, [arms[at] for at in shape]) for shape in shapes]
    images = np.concatenate([drawn(rng, 5, 40, (230, 230, 230)), *thin])
    parts = Recognizer.from_images(images, np.repeat(range(count + 1), 5))
    assert right(parts, drawn(rng, 10, 40, (230, 230, 230)), 0) >= 0.9
    assert parts.recognize(drawn(rng, 10, 7, (230, 230, 230))).known.mean() <= 0.1


def test_a_plain_disc_knows_no_washer(rng):
    disc = Recognizer.from_images(drawn(rng, 5, 40, (230, 230, 230), hole=False), "disc")
    assert right(disc, drawn(rng, 10, 40, (230, 230, 230), hole=False), "disc") >= 0.9
    assert not disc.recognize(drawn(rng, 10, 40, (230, 230, 230))).known.any()


@pytest.mark.filterwarnings("ignore::l1query.ConfusionWarning")
def test_parts_in_a_jig_that_differ_in_a_detail_are_no_copies():
    plain = np.repeat(np.repeat(60 + 150 * np.pad(np.ones((8, 8)), 4), 3, axis=0), 3, axis=1)
    marked = plain.copy()
    marked[18:21, 27:30] -= 80
    assert Recognizer.from_images([plain, marked], ["plain", "marked"]).report.set_aside == ()


def test_a_grown_gallery_answers_as_its_file_does(rng):
    parts = Recognizer.from_images(drawn(rng, 3, 40), "washer")
    parts.add(drawn(rng, 3, 7), "nut")
    parts.add(drawn(rng, 3, 3), "wedge")
    queries = np.concatenate([drawn(rng, 5, sides) for sides in (40, 7, 3, 9)])
    assert pickle.loads(pickle.dumps(parts)).recognize(queries).gaps.tolist() == parts.recognize(queries).gaps.tolist()


def test_labels_of_one_image_each_that_are_alike_are_reported(rng):
    with pytest.warns(ConfusionWarning, match="look alike.*color=True.*--find faces"):
        Recognizer.from_images(lit(np.repeat(patterns_of("objects", 1), 3, axis=0), 1, rng)[0], [0, 1, 2])
