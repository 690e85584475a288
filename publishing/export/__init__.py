"""The export stage: a model as an ONNX graph, made smaller if asked, and checked against its source."""
