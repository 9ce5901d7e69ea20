import joblib
import numpy as np
import pytest
from l1query.sklearn import NearestSubspaceClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks(
    [
        NearestSubspaceClassifier(),
        NearestSubspaceClassifier(method="cauchy", n_jobs=2),
        NearestSubspaceClassifier(robust=True),
    ]
)
def test_conventions(estimator, check):
    check(estimator)


def test_it_is_the_index(index, gallery, probes):
    model = NearestSubspaceClassifier(rank=5).fit(*gallery)
    np.testing.assert_array_equal(model.predict(probes[0]), index.nearest(probes[0]))
    np.testing.assert_array_equal(model.decision_function(probes[0].reshape(72, -1)), -index.distances(probes[0]))
    with pytest.raises(ValueError, match="fitted on"):
        model.predict(probes[0].reshape(72, 20, 80))


def test_image_shape_may_be_an_array(gallery):
    model = NearestSubspaceClassifier(image_shape=np.array([40, 40])).fit(gallery[0].reshape(-1, 1600), gallery[1])
    assert model.index_.shape == (40, 40)


def test_grid_search_and_dump(gallery, probes, tmp_path):
    pipeline = make_pipeline(Normalizer(), NearestSubspaceClassifier(image_shape=(40, 40)))
    grid = {"nearestsubspaceclassifier__rank": [1, 5], "nearestsubspaceclassifier__method": ["exact", "cauchy"]}
    search = GridSearchCV(pipeline, grid, cv=3, n_jobs=2).fit(gallery[0].reshape(-1, 1600), gallery[1].astype(str))
    joblib.dump(search.best_estimator_, tmp_path / "model")
    model = joblib.load(tmp_path / "model")
    assert (model[-1].rank, model[-1].index_.shape) == (5, (40, 40))
    assert model.score(probes[0].reshape(-1, 1600), probes[1].astype(str)) > 0.95


def test_rank_is_lowered_for_few_features(rng):
    assert NearestSubspaceClassifier().fit(rng.normal(size=(40, 4)), np.arange(40) % 2).rank_ == 3


def classes(rng, count, noise=1.0, number=4):
    bases = np.random.default_rng(5).normal(size=(number, 2, 12))
    y = rng.integers(number, size=count)
    return np.einsum("nr,nrd->nd", rng.normal(size=(count, 2)), bases[y]) + noise * rng.laplace(size=(count, 12)), y


@pytest.mark.parametrize("number", [2, 4])
def test_probabilities_are_calibrated(rng, number):
    model, (X, y) = (
        NearestSubspaceClassifier(2).fit(*classes(rng, 2000, number=number)),
        classes(rng, 4000, number=number),
    )
    shares = model.predict_proba(X)
    np.testing.assert_array_equal(shares.argmax(1), model.predict(X))
    errors = np.bincount((5 * shares.max(1)).astype(int), shares.max(1) - (shares.argmax(1) == y))
    assert (np.abs(errors).sum() / len(y) < 0.04, 0.55 < model.score(X, y) < 0.9) == (True, True)
    assert not hasattr(NearestSubspaceClassifier(probability=False), "predict_proba")


def test_nan_is_missing(rng):
    (X, y), (queries, truth) = classes(rng, 400, 0.05), classes(rng, 200, 0.05)
    X[rng.random(X.shape) < 0.2], queries[rng.random(queries.shape) < 0.2], queries[0, 1:] = np.nan, np.nan, np.nan
    model = NearestSubspaceClassifier(2).fit(X, np.array(list("abcd"))[y])
    with pytest.warns(UserWarning, match=r"first X\[0\]"):
        named = model.predict(queries)
    assert np.mean(named[1:] == np.array(list("abcd"))[truth[1:]]) > 0.95
    assert (named[0], np.isnan(model.predict_proba(queries)[0]).all()) == ("", True)


def test_a_weight_is_a_number_of_copies(rng):
    (X, y), weights = classes(rng, 200), rng.integers(4, size=200)
    weighted = NearestSubspaceClassifier(2).fit(X, y, weights)
    repeated = NearestSubspaceClassifier(2).fit(X.repeat(weights, 0), y.repeat(weights))
    np.testing.assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-9)
    assert not np.allclose(
        weighted.predict_proba(X), NearestSubspaceClassifier(2).fit(X, y).predict_proba(X), atol=1e-3
    )


def test_a_sample_with_one_value_to_spare_gets_no_certainty(rng):
    model, (X, y) = NearestSubspaceClassifier(2).fit(*classes(rng, 2000, 0.3)), classes(rng, 1000, 0.3)
    X[:, 3:] = np.nan
    assert model.predict_proba(X).max(1).mean() < model.score(X, y) + 0.15
