"""Rewrites of ops that Paddle 2.6 defines, but that its optimizers or Paddle Lite get wrong.

A workaround that does not apply writes nothing and gives None. Otherwise it writes ops and gives
the main result, or None if it has filled the op's own outputs; or it raises InParts. What it
writes must mean the same on Paddle, and goes through the workarounds again.
"""
