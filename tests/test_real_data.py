"""Extended Yale B and ORL. These run when L1QUERY_DATA is set."""

import csv

import numpy as np
import pytest
from helpers import command
from l1query import Index, load_images
from l1query._synthetic import add_block, add_noise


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


def test_strangers(yale):
    _, images, labels, _, odd = yale
    member = np.isin(labels, np.unique(labels)[::2])
    index = Index.from_samples(images[member & ~odd], labels[member & ~odd])
    index.calibrate(images[member & ~odd][::2], labels[member & ~odd][::2])
    who, truth, member = index.recognize(images[odd][::3]), labels[odd][::3], member[odd][::3]
    assert np.mean((who.known & (who.labels == truth))[member]) >= 0.92
    assert np.mean(who.known[~member]) <= 0.1


def test_the_command(data, tmp_path):
    result = command("evaluate", data / "CroppedYale", "--exclude", "*Ambient*")
    right = dict(line.split()[:2] for line in result.stdout.splitlines()[1:4])
    assert (right["l1"], right["l2"], int(right["recognizer"][:4]) >= 1200) == ("1187/1205", "1176/1205", True)
    assert (
        "28 of 640x480" in command("build", data / "CroppedYale", "-o", tmp_path / "index", "--pixels", status=1).stderr
    )
