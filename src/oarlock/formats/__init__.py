"""Find a model's files and turn their bytes into a Program."""

from oarlock.formats.read import Source, read_model, read_outline

__all__ = ["Source", "read_model", "read_outline"]
