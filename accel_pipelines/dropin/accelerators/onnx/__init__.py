"""ONNX Runtime, through optimum."""
