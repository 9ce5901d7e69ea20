"""Learning from damaged samples, and spectra."""

from collections.abc import Callable
from functools import partial

import numpy as np
from l1query import Index, Recognizer
from l1query._baseline import L2Scan
from l1query.sklearn import NearestSubspaceClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from . import workloads
from .measure import at_least, duration, once, row, table
from .strangers import ODD
from .workloads import Array, Images


def pursuit(samples: Array, rank: int, tolerance: float = 1e-5) -> Array:
    """The peer: principal component pursuit by inexact ALM through the smaller Gram matrix, mostly in place."""
    M = np.ascontiguousarray(samples if len(samples) <= samples.shape[1] else samples.T, np.float64)
    weight, top = 1 / np.sqrt(M.shape[1]), np.sqrt(np.linalg.eigvalsh(M @ M.T)[-1])
    threshold, size = top / 1.25, np.linalg.norm(M)
    dual, low, work = M * (threshold / max(top, np.abs(M).max() / weight)), np.zeros_like(M), np.empty_like(M)
    while True:
        np.subtract(M, low, out=work)
        work += dual
        np.clip(work, -weight * threshold, weight * threshold, out=work)
        work += low
        squares, vectors = np.linalg.eigh(work @ work.T)
        vectors, squares = vectors[:, squares > threshold**2], squares[squares > threshold**2]
        np.matmul(vectors * (1 - threshold / np.sqrt(squares)), vectors.T @ work, out=low)
        work -= low
        if np.linalg.norm(work - dual) < tolerance * size:
            break
        np.divide(work, 1.5, out=dual)
        threshold /= 1.5
    leading = vectors[:, -rank:].T
    return leading @ low if len(samples) <= samples.shape[1] else leading


def spoiled(images: Array, share: float, value: float, seed: int = 0) -> Array:
    return np.where(np.random.default_rng(seed).random(images.shape) < share, value, images)


def accuracy() -> None:
    table(
        "Named rightly after learning from damaged samples",
        "training data",
        "plain",
        "robust",
        "target",
        "robust, held-out half",
    )
    (faces, asked), (spectra, rest) = workloads.yale((48, 42)).alternate(), workloads.salinas()
    blocked = faces.X.copy()
    blocked[::2] = workloads.blocked(faces.X[::2], 0.2)
    cases = [
        ("Yale at 42×48, clean", faces.X, 98.5),
        ("the same, 30% noise", workloads.noisy(faces.X, 0.3), 97),
        ("the same, half with a 20% block", blocked, 97),
        ("Salinas A, clean", spectra.X, None),
        ("the same, 20% at the maximum", spoiled(spectra.X, 0.2, rest.X.max()), 99),
        ("the same, 30% missing", spoiled(spectra.X, 0.3, np.nan), 99),
    ]
    for title, samples, target in cases:
        gallery, queries, rank = (
            (Images(samples, faces.y), asked, 9) if samples.ndim == 3 else (Images(samples, spectra.y), rest, 3)
        )

        def named(gallery: Images, queries: Images, robust: bool, rank: int = rank) -> float:
            return 100 * np.mean(
                Index.from_samples(gallery.X, gallery.y, rank, robust=robust).nearest(queries.X) == queries.y
            )

        plain = "an error" if np.isnan(samples).any() else f"{named(gallery, queries, False):.1f}%"
        held_out = f"{named(gallery.half(ODD), queries.half(ODD), True):.1f}%" if rank == 9 else ""
        row(title, plain, *at_least(named(gallery, queries, True), target, "%"), held_out)


def descriptions() -> None:
    """Whether the recogniser should enrol this way: its descriptions, unaligned, in an index of either kind."""
    table("The same for the recogniser's descriptions, on the held-out half", "gallery", "plain", "robust")
    for name in "Yale", "AR sittings", "AR scarves", "ORL":
        gallery, asked = (images.half(ODD) for images in workloads.PHOTOGRAPHS[name]())
        describe, blocked = Recognizer.from_images(gallery.X[:1], [0]).describe, gallery.X.copy()
        blocked[::2] = workloads.blocked(gallery.X[::2], 0.2)
        queries = [describe(image) for image in asked.X]
        for title, images in (name, gallery.X), ("the same, half with a 20% block", blocked):
            samples = [describe(image) for image in images]
            indexes = (Index.from_samples(samples, gallery.y, robust=robust) for robust in (False, True))
            row(title, *(f"{100 * np.mean(index.nearest(queries) == asked.y):.1f}%" for index in indexes))


def speed() -> None:
    table("`robust=True` against the pursuit in NumPy", "labels × samples × values", "l1query", "ratio", "target")
    faces, small, (few, many) = (
        workloads.yale().alternate()[0][:130],
        workloads.yale((48, 42)).alternate()[0],
        workloads.salinas(),
    )
    large = Images(np.tile(many.X[many.y == many.y[0]], (40, 1)), np.zeros(40 * np.sum(many.y == many.y[0]), int))
    for gallery, rank in (few, 3), (many, 3), (large, 3), (small, 9), (faces, 9):
        samples, labels = workloads.noisy(gallery.X.reshape(len(gallery.y), -1), 0.1), np.unique(gallery.y)
        ours = min(once(Index.from_samples, samples, gallery.y, rank, robust=True, threads=1) for _ in range(2))
        peer = sum(once(pursuit, samples[gallery.y == label], rank) for label in labels)
        row(
            f"{len(labels)} × {len(samples) // len(labels):,} × {samples.shape[1]:,}",
            duration(ours),
            *at_least(peer / ours, 3),
        )


def spectra() -> None:
    gallery, asked = workloads.salinas()
    spikes: Callable[[Array], Array] = partial(spoiled, value=asked.X.max())
    gaps: Callable[[Array], Array] = partial(spoiled, share=0.3, value=np.nan)
    table(
        "Salinas A beside other classifiers",
        "damage",
        "SVM",
        "ℓ² subspaces",
        "l1query",
        "mean probability of its answers",
        "calibration error",
    )
    for title, samples, queries in [
        ("none", gallery.X, asked.X),
        ("queries, 5% at the maximum", gallery.X, spikes(asked.X, share=0.05)),
        ("queries, 20% at the maximum", gallery.X, spikes(asked.X, share=0.2)),
        (
            "queries, noise of 5% of the mean",
            gallery.X,
            asked.X + np.random.default_rng(0).normal(0, 0.05 * asked.X.mean(), asked.X.shape),
        ),
        ("training, 20% at the maximum", spikes(gallery.X, share=0.2), asked.X),
        ("both, 20% at the maximum", spikes(gallery.X, share=0.2), spikes(asked.X, share=0.2, seed=1)),
        ("both, 30% missing", gaps(gallery.X), gaps(asked.X, seed=1)),
    ]:
        # The peers get each band's mean for what is missing.
        filled, filled_queries = (np.where(np.isnan(X), np.nanmean(samples, axis=0), X) for X in (samples, queries))
        svm = make_pipeline(StandardScaler(), SVC(C=100)).fit(filled, gallery.y).predict(filled_queries)
        squares = list(map(L2Scan(Index.from_samples(filled, gallery.y, 3)).nearest, filled_queries))
        model = NearestSubspaceClassifier(3, robust=True, n_jobs=-1).fit(samples, gallery.y)
        ours, confidence = model.predict(queries), model.predict_proba(queries).max(1)
        bins = np.minimum(10 * confidence, 9).astype(int)
        error = np.abs(np.bincount(bins, confidence - (ours == asked.y))).sum() / len(bins)
        shares = [*(np.mean(labels == asked.y) for labels in (svm, squares, ours)), confidence.mean(), error]
        row(title, *(f"{100 * share:.1f}%" for share in shares))


def main() -> None:
    accuracy()
    descriptions()
    speed()
    spectra()
