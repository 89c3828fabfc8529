"""Replays what real Paddle computed for each op; tools/recording/record.py makes the recordings."""
