"""Paddle Lite's `.nb` files."""
