"""The controller, random search, the trial budget and the Optuna spaces."""
