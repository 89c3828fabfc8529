"""Writes the parts of the docs that are generated."""
