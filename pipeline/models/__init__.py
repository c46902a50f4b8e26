"""Model file formats, and ONNX inference."""
