"""One rule for each Paddle op, by family. Every module here is found and imported by name."""
