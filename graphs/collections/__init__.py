"""Collections of small graphs, with labels on their nodes and on the graphs themselves."""
