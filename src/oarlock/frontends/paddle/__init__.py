"""The Paddle front end, which lowers legacy and PIR ops to the core graph."""
