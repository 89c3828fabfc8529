"""Runs a graph as machine code that is generated for this processor."""

from oarlock.engines.native.engine import create, restore

__all__ = ["create", "restore"]
