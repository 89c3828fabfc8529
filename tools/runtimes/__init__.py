"""Runs the .pdmodel files that Oarlock writes on the runtimes that they are for."""
