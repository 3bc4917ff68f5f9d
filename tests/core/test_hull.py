import numpy as np
import pytest
from scipy.optimize import nnls
from scipy.spatial import ConvexHull, Delaunay
from scipy.spatial.distance import cdist, pdist

from ctlmeta import InputError, estimate_archetypes
from ctlmeta.core import hull

RNG = np.random.default_rng(0)


def distance_to_hull(point, vertices):
    """A heavy extra equation makes non-negative weights sum to one."""
    weights = nnls(np.vstack([vertices.T, np.full(len(vertices), 1e5)]), np.append(point, 1e5))[0]
    return np.linalg.norm(weights @ vertices - point)


@pytest.mark.parametrize("dimensions", [2, 3, 4])
def test_at_zero_tolerance_the_hull_is_scipys(dimensions):
    points = RNG.normal(size=(150, dimensions))
    found = hull.greedy_hull(points, 0.0)
    assert set(found.indices) == set(ConvexHull(points).vertices)
    assert found.gamma[-1] == found.hausdorff[-1] == 0


@pytest.mark.parametrize(("dimensions", "tolerance"), [(2, 0.05), (3, 0.1), (5, 0.2)])
def test_hausdorff_distance_and_gamma_by_brute_force(dimensions, tolerance):
    points = RNG.exponential(size=(200, dimensions)) * 50 + 1000
    found = hull.greedy_hull(points, tolerance)
    vertices, centre = points[found.indices], points.mean(axis=0)
    farthest = max(distance_to_hull(point - centre, vertices - centre) for point in points)
    assert found.diameter == pytest.approx(pdist(points).max())
    assert found.hausdorff[-1] == pytest.approx(farthest / found.diameter, rel=1e-4)
    assert found.hausdorff[-1] <= tolerance < found.hausdorff[-2]
    assert found.gamma[-1] == np.mean(Delaunay(vertices).find_simplex(points, tol=1e-9) < 0)


def test_convex_weights_recover_planted_mixtures():
    vertices, weights = RNG.normal(size=(4, 6)), RNG.dirichlet(np.ones(4), size=50)
    np.testing.assert_allclose(hull.convex_weights(weights @ vertices, vertices), weights, atol=1e-6)


def test_mahalanobis_distances_match_scipy_and_survive_singular_modalities():
    values = RNG.normal(size=(100, 3)) @ RNG.normal(size=(3, 3))
    expected = cdist(values, [values.mean(axis=0)], "mahalanobis", VI=np.linalg.inv(np.cov(values.T)))[:, 0]
    table = hull.mahalanobis_table(
        [values, np.eye(3)[RNG.choice(3, 100, p=[0.1, 0.3, 0.6])], RNG.normal(size=(100, 300))]
    )
    np.testing.assert_allclose(table[:, 0], expected)
    assert (table.std(axis=0) > 0.1).all()


def test_estimates_follow_epsilon_and_the_recipe():
    modalities = [RNG.normal(size=(300, 4)) for _ in range(3)]
    estimate = estimate_archetypes(modalities, epsilon=0.07)
    assert estimate.count == len(estimate.indices) > 4
    assert estimate.curve["count"].is_monotonic_increasing
    assert (estimate.curve["hausdorff"] <= estimate.curve["epsilon"]).all()
    assert estimate_archetypes(modalities, 0.07, recipe="paper").count == 1
    assert estimate_archetypes(modalities[:1]).count == 2
    with pytest.raises(InputError, match="a row for every sample"):
        estimate_archetypes([modalities[0], modalities[1][:5]])


@pytest.mark.parametrize("gap", [1e-6, 1e-7, 3e-8])
def test_points_next_to_a_face_keep_their_weights(gap):
    rng = np.random.default_rng(1)
    vertices, weights = rng.normal(size=(4, 3)) * [1, 0.1, 0.02], rng.dirichlet(np.ones(3), 2000)
    found = hull.convex_weights(weights @ vertices[1:] + gap * rng.normal(size=(2000, 3)), vertices)
    np.testing.assert_allclose(found[:, 1:], weights, atol=0.01)


def test_the_diameter_of_points_that_crowd_at_one_end():
    points = np.tanh(np.random.default_rng(0).normal(1, 3, (1500, 3))) * [1, 0.1, 0.02]
    assert hull.diameter(points) == pytest.approx(pdist(points).max())
