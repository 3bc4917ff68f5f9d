"""Unsupervised CTL: a network for each sample, as a combination of archetype networks."""
