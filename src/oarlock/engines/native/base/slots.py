"""The slots of `bases`, the table of 64-bit words that a run passes to generated code."""

# Base addresses. The first holds 0, so that an offset from it is an address.
ABSOLUTE, ARENA, SCRATCH = 0, 1, 2

# Written by a kernel that meets a bad index.
FAULT, FAULT_VALUE, FAULT_LIMIT = 3, 4, 5

# Setting PAUSE makes the dispatcher return early. The other two say where it resumes.
PAUSE, NEXT_WORD, TASKS_DONE = 6, 7, 8

# The addresses of a segment's inputs, then of its outputs.
FIRST_EXTERNAL = 9
