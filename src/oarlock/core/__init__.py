"""The core graph: few ops, single assignment, nested regions."""
