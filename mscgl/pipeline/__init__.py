"""The way of a task from its rows to a commit."""
