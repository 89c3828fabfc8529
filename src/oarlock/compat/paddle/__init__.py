"""The parts of `paddle` that inference programs call."""
