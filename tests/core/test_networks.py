import numpy as np
import pytest

from ctlmeta.core.networks import objective as networks

RNG = np.random.default_rng(0)


def plain_loss(kind, network, z):
    size = len(z)
    if kind == "correlation":
        return np.mean([(z[j] - network[i, j] * z[i]) ** 2 for i in range(size) for j in range(size) if i != j])
    if kind == "markov":
        return (((network @ z) ** 2).sum() - 2 * np.trace(network)) / size
    return np.mean([(z[j] - z @ network[:, j]) ** 2 for j in range(size)])


@pytest.mark.parametrize("kind", ["correlation", "markov", "neighborhood"])
def test_losses_match_a_loop_over_each_rows_own_network(kind):
    archetypes, z, weights = RNG.normal(size=(3, 4, 4)), RNG.normal(size=(7, 4)), RNG.dirichlet(np.ones(3), size=7)
    if kind in networks.SYMMETRIC:
        archetypes = networks.make_valid(kind, archetypes + archetypes.transpose(0, 2, 1))
        assert np.linalg.eigvalsh(archetypes).min() > 0
    expected = [plain_loss(kind, np.tensordot(own, archetypes, 1), row) for own, row in zip(weights, z, strict=True)]
    np.testing.assert_allclose(networks.row_losses(kind, archetypes, weights.T, z), expected)
