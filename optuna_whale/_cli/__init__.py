"""The `optuna-whale` command."""
