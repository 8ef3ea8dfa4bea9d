"""Training the multi-task network, and the model that results."""
