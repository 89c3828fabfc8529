"""Translate Paddle's ops, in either spelling, into the core graph."""
