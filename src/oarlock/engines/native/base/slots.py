"""The slots of the tables of 64-bit words that a run passes to generated code."""

# `bases` starts with base addresses. The first holds 0, so that an offset from it is an address.
ABSOLUTE, ARENA, SCRATCH = 0, 1, 2

# Written by a kernel that meets a bad index.
FAULT, FAULT_VALUE, FAULT_LIMIT = 3, 4, 5

# Setting PAUSE makes the dispatcher return early. The other two say where it resumes.
PAUSE, NEXT_WORD, TASKS_DONE = 6, 7, 8

# The addresses of a segment's inputs, then of its outputs.
FIRST_EXTERNAL = 9

# A team's shared words. Those that different threads write lie on their own cache lines.
LINE = 16
MEMBERS, STEP, BASES, SCRATCH_BYTES, YIELD = range(5)
DONE, BUSY, QUEUES = LINE, 2 * LINE, 3 * LINE
