"""Extended Yale B, AR and Salinas A. These run when L1QUERY_DATA is set."""

import csv

import numpy as np
import pytest
from helpers import command
from l1query import Index, Recognizer, SetAsideWarning, load_images
from l1query._synthetic import add_block, add_noise, misaligned
from PIL import Image
from scipy.io import loadmat


@pytest.fixture(scope="module")
def yale(data):
    images, labels, paths = load_images(data / "CroppedYale", exclude=["*Ambient*", "*.bad"])
    odd = np.concatenate([np.arange(count) % 2 == 1 for count in np.unique(labels, return_counts=True)[1]])
    return Index.from_samples(images[~odd], labels[~odd]), images, labels, np.array([path.name for path in paths]), odd


def test_distances_match_the_reference_and_search_names_1187(data, yale):
    index, images, labels, names, odd = yale
    header, *rows = csv.reader((data / "yale_distances.csv").read_text().splitlines())
    assert (header[1:], [row[0] for row in rows]) == (index.labels.tolist(), names[odd].tolist())
    scan = index.distances(images[odd])
    np.testing.assert_allclose(scan, np.array([row[1:] for row in rows], float), rtol=1e-7)
    hits = index.search(images[odd])
    np.testing.assert_array_equal(hits.distances[:, 0], scan.min(axis=1))
    np.testing.assert_array_equal(index.nearest(images[odd]), hits.labels[:, 0])
    assert (np.sum(hits.labels[:, 0] == labels[odd]), odd.sum()) == (1187, 1205)


@pytest.mark.parametrize("damage", [add_block, add_noise])
def test_damaged_queries_get_the_scans_answer(yale, rng, damage):
    index, images, _, _, odd = yale
    queries = damage(images[odd][::25], 0.3, rng)
    np.testing.assert_array_equal(index.search(queries, 2).distances, np.sort(index.distances(queries))[:, :2])


@pytest.mark.parametrize("shade", [15, 230])
def test_recognize_sees_past_a_cloth(yale, shade):
    index, images, labels, _, odd = yale
    covered = images[odd][::8].copy()
    covered[:, 115:] = shade
    assert np.mean(index.recognize(covered).labels == labels[odd][::8]) >= 0.95


def test_strangers(yale, rng):
    _, images, labels, _, odd = yale
    member = np.isin(labels, np.unique(labels)[::2])
    index = Index.from_samples(images[member & ~odd], labels[member & ~odd])
    index.calibrate(images[member & ~odd][::2], labels[member & ~odd][::2])
    who, truth, member = index.recognize(images[odd][::3]), labels[odd][::3], member[odd][::3]
    assert np.mean((who.known & (who.labels == truth))[member]) >= 0.92
    assert np.mean(who.known[~member]) <= 0.1
    assert not index.recognize(150 + rng.normal(0, 2, (30, *index.shape))).known.any()
    uncropped = 245 + rng.normal(0, 2, (31, *index.shape))
    uncropped[:, 48:144, 42:126] = images[odd][::40, ::2, ::2]
    assert not index.recognize(uncropped).known.any()


@pytest.mark.parametrize("size", [1, 2, 3, 5, 10, 20])
def test_a_gallery_of_any_size_tells_strangers_uncalibrated(data, rng, size):
    plain = np.load(data / "ar.npz")["plain"][1::2]
    index = Index.from_samples(plain[:, :7].reshape(-1, 55, 40), np.repeat(range(25), 7))
    objects = loadmat(data / "coil20" / "COIL20.mat")["X"].reshape(-1, 32, 32).astype(np.float32)
    members, strangers, things = [], [], []
    for _ in range(12):
        enrolled, others = np.split(rng.permutation(25), [size])
        truth = rng.choice(enrolled, 7)
        who = index.recognize(plain[truth, range(7, 14)], among=enrolled)
        members.append(who.known & (who.labels == truth))
        strangers.append(index.recognize(plain[rng.choice(others, 14), range(14)], among=enrolled).known)
        views = [np.asarray(Image.fromarray(255 * view.T).resize((40, 55))) for view in rng.choice(objects, 2)]
        things.append(index.recognize([*views, 150 + rng.normal(0, 2, (55, 40))], among=enrolled).known)
    assert np.mean(members) >= 0.7
    assert np.mean(strangers) <= 0.1
    assert not np.any(things)


@pytest.mark.parametrize("rank", [3, 9])
def test_spectra_with_dead_bands_are_not_known_when_wrong(data, rank):
    scene = np.load(data / "salinas_a.npz")
    spectra, crops = scene["cube"][scene["labels"] > 0], scene["labels"][scene["labels"] > 0]
    index, queries, truth = Index.from_samples(spectra[::2], crops[::2], rank), spectra[1::16], crops[1::16]
    who = index.recognize(queries)
    assert np.mean(who.known & (who.labels == truth)) >= 0.97
    for start in (0, 10, 20, 40, 100):
        who = index.recognize(np.where(np.isin(range(224), range(start, start + 20)), 0, queries))
        assert np.mean(who.known & (who.labels != truth)) <= 0.01


def test_the_command(data, tmp_path):
    result = command("evaluate", data / "CroppedYale", "--exclude", "*Ambient*")
    right = dict(line.split()[:2] for line in result.stdout.splitlines()[1:4])
    assert (right["l1"], right["l2"], int(right["recognizer"][:4]) >= 1200) == ("1187/1205", "1176/1205", True)
    assert (
        "28 of 640x480" in command("build", data / "CroppedYale", "-o", tmp_path / "index", "--pixels", status=1).stderr
    )


@pytest.fixture(scope="module")
def ar(data):
    return dict(np.load(data / "ar.npz"))


def enrol(images):
    """From (people, images, H, W)."""
    return Recognizer.from_images(images.reshape(-1, *images.shape[2:]), np.repeat(range(len(images)), images.shape[1]))


def named_and_known(people, images):
    who = people.recognize(images.reshape(-1, *images.shape[2:]))
    named = who.labels == np.repeat(range(len(images)), images.shape[1])
    return named.mean(), np.mean(named & who.known)


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_the_recogniser_sees_past_scarves_and_sunglasses(ar):
    people = enrol(ar["plain"][:, [0, 1, 2, 3, 7, 8, 9, 10]])
    assert named_and_known(people, ar["scarves"])[0] >= 0.98
    assert named_and_known(people, ar["sunglasses"])[0] >= 0.99


@pytest.mark.parametrize(
    ("kind", "share", "least"), [("plain", 0.1, 0.97), ("plain", 0.15, 0.94), ("scarves", 0.05, 0.95)]
)
def test_the_recogniser_aligns_faces(ar, rng, kind, share, least):
    images = ar[kind][:, -6:]
    moved = misaligned(images.reshape(-1, 55, 40), share, rng).reshape(images.shape)
    people = enrol(ar["plain"][:, range(7) if kind == "plain" else [0, 1, 2, 3, 7, 8, 9, 10]])
    assert named_and_known(people, moved)[0] >= least


def test_the_recogniser_names_turned_heads(data):
    images = load_images(data / "orl")[0].reshape(40, 10, 112, 92)
    assert named_and_known(enrol(images[:, ::2]), images[:, 1::2])[0] >= 0.97


def test_the_calibration_follows_a_growing_gallery(ar):
    faces = ar["plain"][1::2]
    people = enrol(faces[:3, :7])
    for label in range(3, 20):
        people.add(faces[label, :7], label)
    assert named_and_known(people, faces[:20, 7:])[1] >= 0.9
    strangers = np.concatenate([faces[20:], ar["plain"][::2]]).reshape(-1, 55, 40)
    assert people.recognize(strangers).known.mean() <= 0.06


def test_a_noisy_camera_lets_no_more_strangers_into_one_label(ar, rng):
    faces = ar["plain"][1::2] + rng.normal(0, 5, (25, 14, 55, 40))
    strangers = faces[5:, 7:].reshape(-1, 55, 40)
    assert np.mean([enrol(faces[at : at + 1, :7]).recognize(strangers).known for at in range(5)]) <= 0.08


@pytest.mark.filterwarnings("ignore::l1query.SetAsideWarning")
def test_a_scarf_in_one_folder_lets_no_other_scarves_in(ar):
    for label in range(5):
        people = enrol(ar["plain"][:5, :7])
        people.add(ar["scarves"][label, label], label)
        assert people.recognize(ar["scarves"][5:].reshape(-1, 55, 40)).known.mean() <= 0.05


def test_one_file_in_seven_misfiled_locks_nobody_out(ar):
    faces = ar["plain"][:40, :7].copy()
    faces[:, 1] = np.roll(faces[:, 1], 1, axis=0)
    with pytest.warns(SetAsideWarning):
        people = enrol(faces)
    assert sum(note.other == (note.label - 1) % 40 for note in people.report.set_aside) >= 30
    assert named_and_known(people, ar["plain"][:40, 7:])[1] >= 0.88
