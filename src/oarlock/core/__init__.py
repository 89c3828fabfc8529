"""The core graph: a small set of ops in SSA form, with nested regions for control flow."""
