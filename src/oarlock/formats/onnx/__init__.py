"""Read an ONNX file. Nothing here but `graph` is imported for a Paddle model."""
