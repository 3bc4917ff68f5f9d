"""Per-sample networks on planted edges, beside one population network and one for each cluster of context."""

import numpy as np
import pandas as pd
from harness import show
from sklearn.cluster import KMeans
from sklearn.metrics import roc_auc_score

from ctlmeta import ContextualNetwork
from ctlmeta.core.networks.objective import row_losses
from ctlmeta.core.networks.population import free_entries, population_network
from ctlmeta.data.simulation import simulate_network

KINDS = ("correlation", "markov", "neighborhood", "bayesian")


def cluster_loss(kind, model, train, test):
    clusters, z, new = (
        KMeans(3, random_state=0).fit(train.filter(like="c")),
        model.residuals(train),
        model.residuals(test),
    )
    free = free_entries(kind, z)
    each = np.stack([population_network(kind, z[clusters.labels_ == label], free) for label in range(3)])
    return row_losses(kind, each, np.eye(3)[clusters.predict(test.filter(like="c"))].T, new).mean()


def measure(kind, variables, seed):
    train, _ = simulate_network(seed=seed, variables=variables)
    test, edges = simulate_network(1000, seed=seed, variables=variables, draw=1)
    model = ContextualNetwork(kind=kind, variables="v*", context={"c": "c*"}).fit(train)
    population = ContextualNetwork(kind=kind, variables="v*", context={"c": "c*"}, n_archetypes=1).fit(train)
    pairs = np.triu_indices(variables, 1)

    def undirected(networks):
        return (networks + networks.transpose(0, 2, 1))[:, *pairs]

    found, planted = undirected(model.networks(test, standardized=True)), undirected(edges)
    return {
        "population": -population.score(test),
        "per cluster": cluster_loss(kind, model, train, test),
        "per sample": -model.score(test),
        "AUC, edges": roc_auc_score(planted.any(axis=0), abs(found).mean(axis=0)),
        "AUC, varying edges": roc_auc_score(planted.std(axis=0) > 1e-9, found.std(axis=0)),
    }


def table(options):
    means = {
        (kind, f"{variables} variables"): pd.DataFrame([measure(kind, variables, seed) for seed in range(2)]).mean()
        for variables in (10, 50)
        for kind in KINDS
    }
    show(options, "Networks", pd.DataFrame(means).T)
