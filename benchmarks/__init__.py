"""Oarlock timed beside Paddle Inference, ONNX Runtime and OpenVINO. See README.md here."""
