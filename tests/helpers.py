"""Independent answers, and small tools."""

import subprocess
import sys
import textwrap

import numpy as np
from PIL import Image
from scipy.optimize import linprog


def highs(A, b, quantile=0.5, weights=1):
    """The least objective by SciPy, from the dual: the most of b·y with Aᵀy = 0 and y between the loss's slopes."""
    bounds = np.multiply.outer(weights, [2 * quantile - 2, 2 * quantile])
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = linprog(-b, A_eq=A.T, b_eq=np.zeros(A.shape[1]), bounds=bounds, method="highs", options=tight)
    assert result.success
    return -result.fun


def distance_by_highs(basis, query, kept=slice(None)):
    return highs(np.reshape(basis, (len(basis), -1)).T[kept].astype(float), np.ravel(query)[kept].astype(float))


def assert_same_hits(found, expected):
    np.testing.assert_array_equal(found.labels, expected.labels)
    np.testing.assert_array_equal(found.distances, expected.distances)


def assert_matches_scan(index, queries, k, **options):
    scan = index.distances(queries, **options)
    order = np.argsort(scan, axis=-1, kind="stable")[..., :k]
    hits = index.search(queries, k, **options)
    np.testing.assert_array_equal(hits.labels, index.labels[order])
    np.testing.assert_array_equal(hits.distances, np.take_along_axis(scan, order, axis=-1))
    np.testing.assert_array_equal(index.nearest(queries, **options), index.labels[order[..., 0]])
    return hits


def write_folder(folder, views, names=None, suffix=".png"):
    """One subfolder of images per object."""
    for name, images in zip(names or [f"obj{at:02}" for at in range(len(views))], views, strict=True):
        (folder / name).mkdir(parents=True)
        for at, image in enumerate(images):
            Image.fromarray(image).save(folder / name / f"{at:02}{suffix}")
    return folder


def start_python(code, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def run_python(code, *arguments):
    with start_python(code, *arguments) as process:
        try:
            output, errors = process.communicate(timeout=240)
        finally:
            process.kill()
    assert process.returncode == 0, errors
    return output


def command(*arguments, status=0, **options):
    line = [sys.executable, "-m", "l1query", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False, **options)
    assert "Traceback" not in result.stderr
    assert result.returncode == status, result.stderr
    return result
