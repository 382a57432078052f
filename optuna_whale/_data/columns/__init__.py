"""What the cells of one column mean: numbers, times, labels or categories."""
