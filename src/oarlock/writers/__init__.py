"""Write a model as an ONNX or a .pdmodel file."""
