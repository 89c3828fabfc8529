"""Core graph to ONNX: one mapper for each core op, by opset."""
