"""A small network that a run teaches, and its ONNX graph."""
