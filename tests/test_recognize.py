import numpy as np
import pytest
from l1query import Index, UnknownLabelError
from l1query._synthetic import add_block, add_noise, render_objects, texture


@pytest.mark.parametrize(("side", "channels"), [(30, ()), (75, ()), (130, ()), (50, (3,))])
def test_an_occlusion_is_found_at_any_size(rng, side, channels):
    views = render_objects(8, 18, side, rng)[:, :, side // 7 : -side // 7, side // 7 : -side // 7]
    clean = views[:, 14:].reshape(-1, *views.shape[2:])
    covered, X = add_block(clean, 0.3, rng), views[:, :14].reshape(-1, *views.shape[2:])
    hidden = covered != clean
    if channels:
        X, covered, hidden = (np.stack([array] * 3, axis=-1) for array in (X, covered, hidden))
    index = Index.from_samples(X, np.repeat(np.arange(8), 14))
    who = index.recognize(covered)
    assert np.mean(who.labels == np.repeat(np.arange(8), 4)) >= 0.95
    assert who.masks[hidden].mean() < 0.1
    assert who.masks[~hidden].mean() > 0.5

    hits = index.search(covered, 2, mask=who.masks)
    np.testing.assert_array_equal(who.distances, hits.distances[:, 0])
    np.testing.assert_array_equal(who.gaps, hits.distances[:, 1] / hits.distances[:, 0])
    np.testing.assert_array_equal(who.runners_up.labels, hits.labels[:, 1:])
    single = index.recognize(covered[3], threads=1)
    assert (single.labels, single.gaps, single.known) == (who.labels[3], who.gaps[3], who.known[3])
    assert (type(single.misfits), single.misfits) == (float, who.misfits[3])


def test_flat_vectors_get_the_plain_search(gallery, probes):
    index, queries = Index.from_samples(gallery[0].reshape(-1, 1600), gallery[1]), probes[0].reshape(-1, 1600)
    who = index.recognize(queries, k=4)
    assert who.masks.all()
    np.testing.assert_array_equal(np.column_stack([who.labels, who.runners_up.labels]), index.search(queries, 4).labels)


def test_a_given_mask_stays_hidden(index, probes, rng):
    mask = rng.random((40, 40)) < 0.7
    who = index.recognize(np.where(mask, probes[0], np.nan), mask=mask, among=range(6))
    assert not who.masks[:, ~mask].any()
    assert np.mean(who.labels[:36] == probes[1][:36]) > 0.9
    assert who.labels.max() < 6


def test_a_black_frame_is_never_known_and_a_member_always(index):
    index.threshold = 1
    black = index.recognize(np.zeros((40, 40)))
    assert (black.distances, black.gaps, black.misfits, black.known) == (0, 1, 1, False)
    index.threshold = 1e9
    member = index.recognize(index.basis(4)[0])
    assert (member.labels, member.distances, member.gaps, member.misfits, member.known) == (4, 0, np.inf, 0, True)


@pytest.fixture(scope="module")
def faces():
    """(12 people, 8 images, 40, 40): a common pattern and each one's own, under shading and noise."""
    rng, (y, x) = np.random.default_rng(2), np.mgrid[-1:1:40j, -1:1:40j]
    patterns = 50 * texture((40, 40), rng) + 150 * np.array([texture((40, 40), rng, 1.2) for _ in range(12)])
    down, across = rng.normal(0, 0.2, (2, 12, 8, 1, 1))
    return patterns[:, None] * (1 + down * y + across * x) + rng.normal(0, 2, (12, 8, 40, 40))


def enrol(faces, count):
    return Index.from_samples(faces[:count, :5].reshape(-1, 40, 40), np.repeat(np.arange(count), 5), 3)


@pytest.mark.parametrize("count", [1, 2, 3, 5, 10])
def test_members_are_known_and_strangers_not_at_any_size(faces, rng, count):
    members, strangers = faces[:count, 5:].reshape(-1, 40, 40), faces[count:].reshape(-1, 40, 40)
    index = enrol(faces, count)
    for images in (members, add_block(members, 0.2, rng)):
        who = index.recognize(images)
        assert (who.labels.tolist(), who.known.all()) == (np.repeat(range(count), 3).tolist(), True)
    others = index.recognize(strangers)
    assert others.known.mean() <= 0.1
    assert 0 < who.misfits.max() < others.misfits.min() <= others.misfits.max() <= 1
    assert others.runners_up.labels.shape == (len(strangers), min(count, 2) - 1)
    among = enrol(faces, 12).recognize(strangers, among=range(count))
    np.testing.assert_allclose([among.gaps, among.known], [others.gaps, others.known])


def test_one_label_goes_by_the_threshold_too(faces):
    index = enrol(faces, 1)
    gap = index.recognize(faces[0, 5]).gaps
    for index.threshold in (0.99 * gap, 1.01 * gap):
        assert index.recognize(faces[0, 5]).known == (index.threshold < gap)


def test_a_misfit_depends_little_on_scale_resolution_or_channels(faces):
    expected = enrol(faces, 1).recognize(faces[0, 5:]).misfits
    for change in [
        lambda images: 1e-200 * images,
        lambda images: 1e200 * images,
        lambda images: images.repeat(3, 1).repeat(3, 2),
        lambda images: np.stack([images, images / 2], 1),
        lambda images: np.stack([images, images / 2, images / 3], -1),
    ]:
        index = Index.from_samples(change(faces[0, :5]), [0] * 5, 3)
        np.testing.assert_allclose(index.recognize(change(faces[0, 5:])).misfits, expected, rtol=0.05)


@pytest.mark.parametrize("count", [1, 2, 12])
@pytest.mark.parametrize("blanks", [0, 1, 3])
def test_a_wall_is_never_known(faces, rng, count, blanks):
    faces, slope = faces.copy(), np.linspace(-30, 30, 40)
    faces[0, :blanks] = 150 + rng.normal(0, 2, (blanks, 40, 40))
    index, plain = enrol(faces, count), 150 + rng.normal(0, 2, (20, 40, 40))
    index.threshold = 1
    textures = [255 * texture((40, 40), rng, smoothness) for smoothness in (0, 1, 2, 3)]
    assert not index.recognize([*plain, *(plain + slope), *textures, np.full((40, 40), 150)]).known.any()


@pytest.mark.parametrize("count", [1, 12])
def test_hiding_pixels_makes_no_evidence(faces, rng, count):
    index, frames = enrol(faces, count), np.zeros((3, 40, 40))
    index.threshold = 1
    frames[:, 20, 21] = 1, 255, 1e17
    assert not index.recognize(frames).known.any()

    uncropped = 245 + rng.normal(0, 2, (12, 40, 40))
    uncropped[:, 10:30, 10:30] = faces[:, 5, ::2, ::2]
    assert not index.recognize(uncropped).known.any()

    scattered = [rng.permutation(1600).reshape(40, 40) < kept for kept in (4, 10, 100)]
    patches = [np.pad(np.ones((side, side), bool), (0, 40 - side)) for side in (2, 3, 4, 8)]
    for mask in scattered + patches:
        for level in (0, 150):
            assert not index.recognize(level + rng.normal(0, 2, (30, 40, 40)), mask=mask).known.any()


def test_a_wall_that_the_gallery_shows_too_is_no_evidence(faces, rng):
    scenes = 240 + np.linspace(-10, 10, 80) + rng.normal(0, 1, (4, 6, 80, 80))
    scenes[:, :5, :40, :40], scenes[:, 5, 40:, 40:] = faces[:4, :5], faces[4:8, 5]
    index = Index.from_samples(scenes[:, :5].reshape(-1, 80, 80), np.repeat(range(4), 5), 3)
    index.threshold = 1
    wall = np.ones((80, 80), bool)
    wall[:40, :40] = wall[40:, 40:] = False
    assert index.recognize(scenes[:, 0]).known.all()
    assert not index.recognize(scenes[:, 5]).known.any()
    assert not index.recognize(scenes[:, 5], mask=wall).known.any()


def test_scattered_damage_leaves_members_known(faces, rng):
    index, members = enrol(faces, 3), faces[:3, 5:].reshape(-1, 40, 40)
    assert index.recognize(add_noise(members, 0.05, rng)).known.all()
    assert index.recognize(members, mask=rng.random((40, 40)) < 0.4).known.all()


@pytest.mark.parametrize("count", [1, 2, 20])
def test_flat_vectors_with_gross_errors_are_known(rng, count):
    bases = rng.normal(size=(count + 1, 5, 1000))
    points = rng.normal(size=(count + 1, 10, 5)) @ bases
    points += (rng.random(points.shape) < 0.3) * rng.uniform(-1, 1, points.shape) * np.abs(points).max(-1)[..., None]
    index = Index(bases[:count])
    assert index.recognize(points[:count].reshape(-1, 1000)).known.all()
    assert not index.recognize([*points[count], np.ones(1000)]).known.any()
    for kept in (6, 15, 40):
        assert not index.recognize(rng.normal(size=(30, 1000)), mask=np.arange(1000) < kept).known.any()


def test_a_dead_stretch_makes_no_wrong_label_known(rng):
    bands = np.arange(200)
    own = 100 + 50 * np.sin(bands / 9)
    dead = (bands >= 40) & (bands < 60)
    dipped = np.where(dead, 0.05 * own, own + rng.normal(0, 3, 200))
    index = Index([[own], [dipped]])
    who = index.recognize(np.where(dead, 0, own) + ~dead * rng.normal(0, 0.1, 200))
    assert (who.labels, who.gaps > 2, who.known, who.masks.all()) == (1, True, False, True)
    # Zeros that the winner does not owe its place to are harmless.
    who = index.recognize(np.where(dead, 0, dipped))
    assert (who.labels, who.known) == (1, True)


@pytest.mark.parametrize("false_accept", [0.05, 0.3])
def test_calibration_admits_its_share_of_strangers(index, gallery, false_accept):
    X, y = gallery
    assert not index.calibrated
    assert index.calibrate(X, y, false_accept) == index.threshold
    known = [index.recognize(X[y == label], among=set(range(12)) - {label}).known for label in range(12)]
    assert false_accept - 0.015 < np.mean(known) <= false_accept


def test_too_few_labels_are_explained(index, gallery, probes):
    with pytest.raises(UnknownLabelError):
        index.calibrate(gallery[0], gallery[1] + 1)
    with pytest.raises(ValueError, match="false_accept"):
        index.calibrate(*gallery, 5)
    flat = Index.from_samples(gallery[0][:28].reshape(28, -1), gallery[1][:28])
    with pytest.raises(ValueError, match="three labels for flat vectors"):
        flat.calibrate(gallery[0][:28].reshape(28, -1), gallery[1][:28])
    index.remove(range(1, 12))
    with pytest.raises(ValueError, match="two labels"):
        index.calibrate(gallery[0][:14], gallery[1][:14])
    index.remove(0)
    with pytest.raises(ValueError, match="the index is empty"):
        index.recognize(probes[0])


def test_calibration_on_few_labels_only_raises_the_default(faces, views):
    few, enough = enrol(faces, 3), enrol(faces, 12)
    X, y, default = faces[:, :5].reshape(-1, 40, 40), np.repeat(range(12), 5), few.threshold
    assert enough.calibrate(X, y) < default == pytest.approx(few.calibrate(X[:15], y[:15]))

    # These pebbles are so alike that the default lets nearly all of them in.
    X, y, strangers = views[:2, :14].reshape(-1, 40, 40), np.repeat([0, 1], 14), views[2:, 14:].reshape(-1, 40, 40)
    pair = Index.from_samples(X, y, 5)
    assert pair.calibrate(X, y) > default
    assert pair.recognize(strangers).known.mean() <= 0.05
