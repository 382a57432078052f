"""Trials to positions and back: the Optuna side of the swarm."""
