"""From a Python function that describes a kernel to machine code in memory."""
