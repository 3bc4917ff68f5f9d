"""One network for a set of rows, in closed form."""

import numpy as np

from ctlmeta.core.networks.objective import SYMMETRIC


def shrunk_covariance(z: np.ndarray) -> np.ndarray:
    """Of centred standard scores, with up to as many made-up independent rows as there are variables."""
    rows, size = z.shape
    made_up = size * min(1.0, 0.2 + size / max(rows, 1))
    return (z.T @ z + made_up * np.eye(size)) / (rows + made_up)


def free_entries(kind: str, z: np.ndarray) -> np.ndarray:
    """Which entries a kind learns. A Bayesian network's edges follow one order, so no sample's has a cycle."""
    size = z.shape[1]
    if kind == "bayesian":
        rank = np.argsort(_sparse_order(z))
        return rank[:, None] < rank
    return np.ones((size, size), bool) if kind == "markov" else ~np.eye(size, dtype=bool)


def population_network(kind: str, z: np.ndarray, free: np.ndarray) -> np.ndarray:
    covariance = shrunk_covariance(z)
    if kind in SYMMETRIC:
        spread = np.sqrt(np.diag(covariance))
        return np.linalg.inv(covariance) if kind == "markov" else covariance / np.outer(spread, spread)
    network = np.zeros_like(covariance)
    for child, parents in enumerate(free.T):
        network[parents, child] = np.linalg.solve(covariance[np.ix_(parents, parents)], covariance[parents, child])
    return network


def _sparse_order(z: np.ndarray) -> np.ndarray:
    """Parents before children, found from the end.

    Marginalising a childless variable removes the links among its parents, and marginalising any other
    adds links. So the next to go is the one that leaves the least dependence, counted softly in edges.
    """
    precision, left, order = np.linalg.inv(shrunk_covariance(z)), list(range(z.shape[1])), []

    def links(matrices: np.ndarray) -> np.ndarray:
        diagonal = np.diagonal(matrices, axis1=-2, axis2=-1).clip(1e-9)
        strength = len(z) * matrices**2 / (diagonal[..., :, None] * diagonal[..., None, :])
        return (1 - np.eye(len(diagonal.T))) * strength**2 / (strength**2 + 64)

    while left:
        now = links(precision)
        without = precision - precision[:, :, None] * precision[:, None, :] / np.diag(precision)[:, None, None]
        others = 1 - np.eye(len(left))
        change = ((links(without) - now) * others[:, :, None] * others[:, None, :]).sum(axis=(1, 2))
        last = int(np.argmin(change + 0.2 * now.sum(axis=1)))
        precision = np.delete(np.delete(without[last], last, 0), last, 1)
        order.append(left.pop(last))
    return np.array(order[::-1])
