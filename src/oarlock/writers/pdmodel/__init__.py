"""Writes any Paddle program as Paddle 2.6 would have: a `.pdmodel` file and its weights."""
