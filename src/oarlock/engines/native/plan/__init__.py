"""For one set of input shapes: where each tensor lies, and which kernel calls to make."""
