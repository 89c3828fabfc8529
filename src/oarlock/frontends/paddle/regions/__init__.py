"""Converts Paddle's branches and loops, which assign variables, to SSA regions."""
