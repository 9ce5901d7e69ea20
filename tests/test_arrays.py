"""Arrays as callers really hold them."""

import re

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from helpers import assert_same_hits, run_python
from l1query import Index, lad


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def field_of_records(array):
    records = np.zeros(array.shape, [("value", "f8"), ("other", "f4")])
    records["value"] = array
    return records["value"]


FORMS = {
    "fortran": np.asfortranarray,
    "strided": lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
    "reversed": lambda array: np.flip(np.flip(array).copy()),
    "read-only": lambda array: np.broadcast_to(array, array.shape),
    "big-endian": lambda array: array.astype(">f8"),
    "unaligned": unaligned,
    "field": field_of_records,
    "lists": np.ndarray.tolist,
    "objects": lambda array: array.astype(object),
    "nothing masked": np.ma.array,
    "pandas": lambda array: array if array.ndim > 2 else pd.DataFrame(array).astype({0: "Int64"}).squeeze(),
    **{
        code: lambda array, code=code: array.astype(code)
        for code in ["?", "u1", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "g"]
    },
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_float64(rng, form):
    change = FORMS[form]
    X, queries, y = rng.integers(2, size=(30, 48)) * 1.0, rng.integers(2, size=(5, 48)) * 1.0, np.arange(30) // 3
    np.testing.assert_array_equal(lad(change(X.T.copy()), change(queries[0])).coef, lad(X.T.copy(), queries[0]).coef)
    expected = Index.from_samples(X, y, 2).search(queries, 3)
    assert_same_hits(Index.from_samples(change(X), pd.Series(y), 2).search(change(queries), 3), expected)
    bases, images = X.reshape(10, 3, 6, 8), queries.reshape(5, 6, 8)
    assert_same_hits(Index(change(bases)).search(change(images), 3), Index(bases).search(images, 3))


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (np.ones((2, 4), complex), "complex"),
        ([["1", "2", "3", "4"]] * 2, "text"),
        (np.array([["1", 2, 3, 4]] * 2, object), "is a str"),
        ([[1, 2, None, 4]] * 2, "NoneType"),
        ([[1, 2, 3, 4], [1, 2]], "ragged"),
        (np.ma.array(np.ones((2, 4)), mask=np.eye(2, 4)), "masked"),
        ([np.ma.array(np.ones(4), mask=np.eye(4)[0])] * 2, "masked"),
        (scipy.sparse.csr_array(np.ones((2, 4))), "sparse"),
        (np.zeros((2, 4), "datetime64[s]"), "datetime"),
        (np.array([[1, np.datetime64("NaT"), 3, 4]] * 2, object), "datetime"),
        (np.array([[1, np.timedelta64(5, "ns"), 3, 4]] * 2, object), "timedelta"),
        (np.array([[1, pd.NaT, 3, 4]] * 2, object), "NaT"),
    ],
)
def test_what_would_be_misread_is_refused(bad, cause):
    index = Index([np.eye(4)[:1]])
    calls = {"A": lambda: lad(bad, [1, 2]), "queries": lambda: index.search(bad)}
    calls |= {"X": lambda: Index.from_samples(bad, [0, 1]), "bases": lambda: Index([bad])}
    if cause == "masked":
        del calls["queries"]
    for name, call in calls.items():
        with pytest.raises((TypeError, ValueError), match=f"^{name}.*{cause}"):
            call()


def test_pandas_objects_whose_indexes_differ_are_refused(rng):
    X, y = pd.DataFrame(rng.normal(size=(12, 8))), pd.Series(np.arange(12) // 3)
    index, mask = Index.from_samples(X, y, 2), pd.Series(np.arange(8) > 0)
    calls = [
        lambda order: lad(X, y[order]),
        lambda order: Index.from_samples(X, y[order], 2),
        lambda order: index.calibrate(X, y[order]),
        lambda order: index.search(X, mask=mask[order]),
        lambda order: index.recognize(X.iloc[0], mask=mask[order]),
        lambda order: index.explain(X.iloc[0], 0, mask=mask[order]),
    ]
    for call in calls:
        call(slice(None))
        with pytest.raises(ValueError, match="different pandas indexes"):
            call(slice(None, None, -1))


def test_nan_is_located(index, gallery):
    X = gallery[0].astype(float)
    X[17, 3, 5] = np.nan
    with pytest.raises(ValueError, match=re.escape("queries[17, 3, 5] is NaN")):
        index.search(X)
    with pytest.raises(ValueError, match=re.escape("X[17, 3, 5] is NaN")):
        Index.from_samples(X, gallery[1])
    with pytest.raises(ValueError, match=re.escape("bases[4][1, 3, 5] is NaN")):
        Index(X[:20].reshape(5, 4, 40, 40))


def test_a_query_whose_distances_overflow_is_refused(index):
    with pytest.raises(ValueError, match="too large"):
        index.search(np.full((40, 40), 1e307), k=2)


def test_wrong_shapes_show_both(rng):
    index = Index(rng.normal(size=(3, 2, 6, 8)))
    for shape in [(47,), (8, 6), (2, 8, 6), (), (2, 2, 8, 6)]:
        with pytest.raises(ValueError, match=re.escape(f"{shape}, but the index takes (6, 8) or (48,)")):
            index.search(np.ones(shape))
    with pytest.raises(ValueError, match=r"\(48, 2\).*rows.*\(6, 8\)"):
        index.add([np.ones((48, 2))])
    with pytest.raises(ValueError, match=r"fills the whole space.*\(5000, 3\).*\(3,\).*rows"):
        Index(rng.normal(size=(2, 5000, 3)))
    with pytest.raises(ValueError, match=r"\(n, r, \*shape\)"):
        Index(np.ones((3, 8)))


def test_import_brings_nothing_heavy():
    loaded = run_python("import sys, l1query; print(*sys.modules)").split()
    heavy = {"PIL", "simplejpeg", "imagecodecs", "tifffile", "typer", "rich", "scipy", "sklearn", "matplotlib", "dask"}
    assert not heavy & set(loaded)
