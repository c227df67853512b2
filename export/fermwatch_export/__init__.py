"""Training, export to ONNX and reports."""
