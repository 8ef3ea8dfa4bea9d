"""The estimators that a task blends."""
