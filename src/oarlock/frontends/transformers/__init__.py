"""Builds the core graph of a transformers checkpoint, from a definition of its family."""
