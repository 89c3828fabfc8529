"""Records op cases with real Paddle. It runs on Python 3.7 too, which Paddle 1.8.5 needs."""
