"""Operators, sparse kernels, AdaMGNN and the multi-task network."""
