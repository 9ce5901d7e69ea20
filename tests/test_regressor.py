"""`QuantileRegressor` against scikit-learn's own."""

import numpy as np
import pandas as pd
import pytest
from l1query.sklearn import QuantileRegressor
from scipy import sparse
from sklearn import linear_model
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([QuantileRegressor(), QuantileRegressor(quantile=0.6, alpha=0)])
def test_conventions(estimator, check):
    check(estimator)


def objective(model, X, y, weights):
    residuals = y - model.predict(X)
    losses = np.maximum(model.quantile * residuals, (model.quantile - 1) * residuals)
    return np.average(losses, weights=weights) + model.alpha * np.abs(model.coef_).sum()


def test_the_parameters_are_those_of_scikit_learn():
    assert QuantileRegressor().get_params() == linear_model.QuantileRegressor().get_params()


@pytest.mark.parametrize("shape", [(300, 6), (60, 400)])
@pytest.mark.parametrize("alpha", [0, 1e-4, 0.02, 0.2, 1])
@pytest.mark.parametrize(
    ("quantile", "fit_intercept", "weighted"), [(0.5, True, False), (0.87, True, True), (0.13, False, True)]
)
def test_it_fits_what_scikit_learn_does(rng, shape, alpha, quantile, fit_intercept, weighted):
    X = rng.normal(size=shape) * rng.uniform(0.2, 3, shape[1])
    y, weights = 2 + X[:, :4] @ [3, -1, 0.2, 0] + rng.standard_t(2, len(X)), rng.random(len(X)) if weighted else None
    options = {"quantile": quantile, "alpha": alpha, "fit_intercept": fit_intercept}
    ours, theirs = (kind(**options).fit(X, y, weights) for kind in (QuantileRegressor, linear_model.QuantileRegressor))
    assert objective(ours, X, y, weights) == pytest.approx(objective(theirs, X, y, weights), rel=1e-8, abs=1e-10)
    if alpha or shape[0] > shape[1]:
        np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-7)
        np.testing.assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.coo_matrix])
def test_a_penalty_lets_sparse_input_be_wider_than_lad_allows(rng, layout):
    X = sparse.random(400, 20_000, 0.01, "csc", random_state=0)
    y = X[:, :30] @ np.full(30, 20) + rng.normal(size=400)
    ours, theirs = (kind(alpha=0.004).fit(layout(X), y) for kind in (QuantileRegressor, linear_model.QuantileRegressor))
    assert ours.coef_.any()
    assert objective(ours, X, y, None) == pytest.approx(objective(theirs, X, y, None), rel=1e-8)
    with pytest.raises(ValueError, match="needs 20,000 features of 400 samples, but the limit is 4,095"):
        QuantileRegressor(alpha=0).fit(layout(X), y)


def test_names_belong_to_the_last_fit(rng):
    frame = pd.DataFrame(rng.normal(size=(40, 2)), columns=["age", "dose"])
    model = QuantileRegressor(alpha=0).fit(frame, frame.dose)
    assert (model.feature_names_in_.tolist(), model.coef_) == (["age", "dose"], pytest.approx([0, 1]))
    assert not hasattr(model.fit(frame.to_numpy(), frame.dose.to_numpy()), "feature_names_in_")


@pytest.mark.parametrize("alpha", [1, 0.01, 1e-30])
def test_a_penalty_that_is_weak_beside_a_column_leaves_its_coefficient(rng, alpha):
    nanoseconds, y = 1.7e18 + 864e11 * np.arange(365)[:, None], 10 + np.arange(365) / 100 + rng.normal(size=365)
    penalised, plain = (QuantileRegressor(alpha=each).fit(nanoseconds, y) for each in (alpha, 0))
    np.testing.assert_allclose(penalised.predict(nanoseconds), plain.predict(nanoseconds), rtol=1e-9)
