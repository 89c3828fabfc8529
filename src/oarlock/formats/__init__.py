"""Find a model's files and turn their bytes into a program."""

from oarlock.formats.read import AnyProgram, Source, read_model, read_outline

__all__ = ["AnyProgram", "Source", "read_model", "read_outline"]
