"""Files to arrays: reading, windows, splits and scaling."""
