"""Turns a list of kernel launches into a plan: cache blocking, tasks and memory placement."""
