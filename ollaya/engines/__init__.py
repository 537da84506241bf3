"""ONNX Runtime and llama.cpp."""
