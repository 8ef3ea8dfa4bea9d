"""Training a graph network."""
