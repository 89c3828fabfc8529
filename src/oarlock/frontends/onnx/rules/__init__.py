"""One rule for each ONNX op, or for a few that are alike."""
