"""Lower a program, in Paddle's ops or ONNX's, to the core graph."""
