"""Replays what real Paddle computed for each op; tools/record.py makes the recordings."""
