"""What the Paddle and ONNX front ends share."""
