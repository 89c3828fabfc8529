"""Branches and loops that assign variables, as regions that yield values."""
