"""Training the multi-task model."""
