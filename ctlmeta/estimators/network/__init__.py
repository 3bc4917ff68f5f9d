"""A network for each sample."""
