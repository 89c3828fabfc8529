"""The ONNX front end, which lowers an ONNX graph straight to the core graph."""
