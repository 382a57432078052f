"""Runs a study for a workflow: budgets, retries, workers and run folders."""
