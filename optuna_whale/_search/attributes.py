"""The keys of the study attributes that the runner writes and the figures read."""

IDENTITY = "whale:identity"
METRIC = "whale:metric"
