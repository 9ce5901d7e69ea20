"""Saving, loading and copying."""

import copy
import copyreg
import json
import os
import pickle
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from helpers import assert_same_hits, distance_by_highs
from l1query import Index, IndexFileError, SolverError

VERSION_1 = Path(__file__).parent / "data" / "version-1.l1q"


def assert_same(copied, index, queries):
    for name in ("shape", "dtype", "sketch", "threshold", "calibrated", "scaled"):
        assert getattr(copied, name) == getattr(index, name)
    assert copied.labels.tolist() == index.labels.tolist()
    for method in ("exact", "cauchy"):
        assert_same_hits(copied.search(queries, 3, method=method), index.search(queries, 3, method=method))
    assert copied.search(queries).stats == index.search(queries).stats
    np.testing.assert_array_equal(copied.sketch_distances(queries), index.sketch_distances(queries))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", [(40, 40), (1600,)])
@pytest.mark.parametrize("names", [np.arange(12) * -(2**59), np.array(["", "é 名前", "a\nb", *"cdefghijk"])])
def test_every_way_of_copying_keeps_everything(gallery, probes, tmp_path, dtype, shape, names):
    index = Index.from_samples(gallery[0].reshape(-1, *shape), names[gallery[1]], dtype=dtype)
    index.build_sketch(20, 2, seed=2**64 - 1, candidates=3)
    index.threshold, index.scaled = 1 + 1 / 3, True
    path = tmp_path / "galería 索引.l1q"
    index.save(path)
    copies = [Index.load(path), Index.load(str(path), mmap=True), pickle.loads(pickle.dumps(index))]
    for copied in [*copies, copy.copy(index), copy.deepcopy(index), index.copy()]:
        assert_same(copied, index, probes[0][:8].reshape(-1, *shape))
        copied.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == path.read_bytes()
        copied.remove(index.labels[:9])
        assert_same_hits(
            copied.search(probes[0][0].ravel(), 3), index.search(probes[0][0].ravel(), 3, among=copied.labels)
        )
    assert len(index) == len(Index.load(path)) == 12


class Annotated(Index):
    __slots__ = ("site",)


def test_copies_of_a_subclass_keep_its_attributes(index):
    original = Annotated([index.basis(0)])
    original.site, original.notes = "door", [original]
    assert (copy.copy(original).site, original.copy().notes is original.notes) == ("door", True)
    for copied in (pickle.loads(pickle.dumps(original)), copy.deepcopy(original)):
        assert (type(copied), len(copied), copied.site, copied.notes[0] is copied) == (Annotated, 1, "door", True)


def test_a_pickle_of_version_1_opens():
    class Pickled:
        def __reduce__(self):
            return copyreg._reconstructor, (Index, object, None), VERSION_1.read_bytes()

    assert len(pickle.loads(pickle.dumps(Pickled()))) == 3


def test_a_file_that_is_synced_and_read_in_parts(rng, tmp_path):
    index = Index(rng.random((40, 4, 100_000)))
    index.save(tmp_path / "index")
    np.testing.assert_array_equal(Index.load(tmp_path / "index").basis(39), index.basis(39))


def test_empty_indexes(index):
    index.remove(index.labels)
    assert [pickle.loads(pickle.dumps(empty)).shape for empty in (index, Index([]))] == [(40, 40), None]


def test_the_file_is_plain_safetensors(index, tmp_path):
    index.save(tmp_path / "index")
    np.testing.assert_array_equal(
        safetensors.numpy.load_file(tmp_path / "index")["basis"][5:10], index.basis(1).reshape(5, -1)
    )


@pytest.mark.parametrize("mmap", [False, True])
def test_version_1_opens(mmap):
    # The file holds these bases, with build_sketch(6, trials=2, seed=1, candidates=2) and a threshold of 1.5.
    bases = [
        np.cos(np.outer(np.arange(1, rank + 1), np.arange(100)) / step) for rank, step in [(1, 3), (2, 7), (2, 11)]
    ]
    index, query = Index.load(VERSION_1, mmap=mmap), np.sqrt(np.arange(100.0))
    assert (index.labels.tolist(), index.shape, index.threshold) == (["ada", "émile", "名前"], (100,), 1.5)
    assert (index.sketch.dim, index.sketch.trials, index.sketch.seed, index.sketch.candidates) == (6, 2, 1, 2)
    expected = [distance_by_highs(basis, query) for basis in bases]
    np.testing.assert_allclose(index.search(query, 2).distances, sorted(expected)[:2], rtol=1e-9)
    P = safetensors.numpy.load_file(VERSION_1)["sketch.matrix"][6:, :100].astype(float)
    np.testing.assert_allclose(
        index.sketch_distances(query)[1], [distance_by_highs(basis @ P.T, P @ query) for basis in bases]
    )


def use_everything(path, mmap):
    pickle.dumps(Index.load(path, mmap=mmap))


@pytest.mark.parametrize("mmap", [False, True])
def test_a_flipped_bit_is_caught_wherever_it_is(tmp_path, mmap):
    contents, path = VERSION_1.read_bytes(), tmp_path / "damaged"
    for at in range(len(contents)):
        path.write_bytes(contents[:at] + bytes([contents[at] ^ 1 << at % 8]) + contents[at + 1 :])
        with pytest.raises(IndexFileError, match=r"damaged.*(damaged|newer)"):
            use_everything(path, mmap)


def test_a_mapped_basis_is_checked_when_an_answer_needs_it(index, probes, tmp_path):
    index.save(path := tmp_path / "index")
    contents = bytearray(path.read_bytes())
    contents[contents.index(index.basis(11).tobytes()[8000:8800])] ^= 1
    path.write_bytes(contents)
    mapped = Index.load(path, mmap=True)
    assert_same_hits(mapped.search(probes[0][0]), index.search(probes[0][0]))
    for _ in range(2):
        with pytest.raises(IndexFileError, match="checksum"):
            mapped.search(probes[0][-1])


@pytest.mark.parametrize("mmap", [False, True])
def test_other_files_are_told_apart(tmp_path, mmap):
    contents, path = VERSION_1.read_bytes(), tmp_path / "file"
    cases = [(contents[:length], "truncated") for length in (0, 5, 30, 100, 600, 5000, len(contents) - 1)]
    cases += [(b"label,value\n" * 50, "not an l1query index"), (pickle.dumps(Index([])), "not an l1query index")]
    cases += [(safetensors.numpy.save({"weights": np.ones(99)}, {"format": "pt"}), "not an l1query index")]
    cases += [(contents.replace(b'"version":"1"', b'"version":"3"'), "version 3, newer")]
    for damaged, message in cases:
        path.write_bytes(damaged)
        with pytest.raises(IndexFileError, match=message):
            Index.load(path, mmap=mmap)
    with pytest.raises(FileNotFoundError, match="missing"):
        Index.load(tmp_path / "missing", mmap=mmap)
    with pytest.raises(IsADirectoryError):
        Index.load(tmp_path, mmap=mmap)


def forge(change):
    """The version 1 file after `change(settings, tensors)`, with its seal put right."""
    contents = VERSION_1.read_bytes()
    start = 8 + struct.unpack("<Q", contents[:8])[0]
    header, data = json.loads(contents[8:start]), bytearray(contents[start:])
    settings = json.loads(header["__metadata__"]["settings"])
    tables = {name: slice(*header[name]["data_offsets"]) for name in ("basis", "blocks", "labels", "order")}
    change(settings, {name: np.frombuffer(memoryview(data)[place], np.uint32) for name, place in tables.items()})
    header["__metadata__"]["settings"] = json.dumps(settings)
    text = json.dumps(header, separators=(",", ":")).encode().ljust(2040)
    front = struct.pack("<Q", len(text)) + text
    return front + data[:-4] + struct.pack("<I", zlib.crc32(front + data[tables["blocks"].start : -4]))


@pytest.mark.parametrize(
    "change",
    [
        lambda settings, _: settings.update(shape=[2**40, 2**40]),
        lambda settings, _: settings.update(shape=[8000, 8000]),
        lambda settings, _: settings.update(shape=[]),
        lambda settings, _: settings.update(float32=True),
        lambda settings, _: settings.update(threshold="NaN"),
        lambda settings, _: settings["sketch"].update(dim=2**63, trials=2),
        lambda settings, _: settings["sketch"].update(dim=4, trials=3),
        lambda _, tables: tables["blocks"].put(0, 2**32 - 1),
        lambda _, tables: tables["blocks"].put([0, 2], [2, 1]),
        lambda _, tables: tables["labels"].put(0, 2**31),
        lambda _, tables: tables["order"].put(0, 100),
    ],
)
def test_valid_checksums_do_not_excuse_nonsense(tmp_path, change):
    (path := tmp_path / "forged").write_bytes(forge(lambda *_: None))
    assert len(Index.load(path)) == 3
    path.write_bytes(forge(change))
    with pytest.raises(IndexFileError, match="damaged"):
        Index.load(path, mmap=True)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_forged_values_end_in_an_error(tmp_path, value):
    def poison(_, tables):
        basis = tables["basis"].view(np.float64)
        basis[112:336:5] = value
        tables["blocks"][3] = zlib.crc32(basis[112:336])

    (path := tmp_path / "forged").write_bytes(forge(poison))
    with pytest.raises(SolverError):
        Index.load(path).search(np.arange(100.0), 3)


@pytest.mark.skipif(os.name != "posix", reason="links and permissions")
def test_saving_keeps_links_and_permissions(index, tmp_path):
    target, link = tmp_path / "index", tmp_path / "link"
    index.save(target)
    (tmp_path / "plain").touch()
    assert target.stat().st_mode == (tmp_path / "plain").stat().st_mode
    target.chmod(0o600)
    link.symlink_to(target)
    index.remove(0)
    index.save(link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777, len(Index.load(target))) == (True, 0o600, 11)
    with pytest.raises(FileNotFoundError, match="nowhere"):
        index.save(tmp_path / "nowhere" / "index")
    assert sorted(os.listdir(tmp_path)) == ["index", "link", "plain"]
