"""The searched graph network."""
