import joblib
import numpy as np
import pytest
from l1query.sklearn import NearestSubspaceClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([NearestSubspaceClassifier(), NearestSubspaceClassifier(method="cauchy", n_jobs=2)])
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
