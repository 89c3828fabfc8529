"""Writes a prepared model as an object file that C programs link, with no Python or LLVM."""
