"""The front ends, which lower a Paddle or an ONNX program to the core graph."""
