"""From an ONNX graph straight to the core."""
