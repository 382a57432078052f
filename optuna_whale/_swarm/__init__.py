"""The whales: their starts, moves and schedules, the guided proposal, and `minimize`."""
