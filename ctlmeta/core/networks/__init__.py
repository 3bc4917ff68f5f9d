"""Unsupervised CTL: a network for each sample, as a convex combination of archetype networks."""
