"""The ONNX file, and what makes a model folder work on its own."""
