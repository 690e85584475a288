"""The export stage: trace a model to ONNX, optionally quantize and trim it, and check it against its source."""
