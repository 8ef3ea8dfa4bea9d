"""What the other studies run: coefficients, the multi-task model and the baselines."""
