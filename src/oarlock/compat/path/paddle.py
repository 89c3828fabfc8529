"""Replaces itself with the shim, in a process that was started with this folder on its path."""

from oarlock.compat.importer import take_over

take_over(__name__)
