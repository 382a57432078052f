"""The algorithms, on NumPy arrays. Nothing here knows of Optuna."""
