"""Boosted trees on a table made of a graph."""
