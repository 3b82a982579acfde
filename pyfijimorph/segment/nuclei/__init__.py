"""The nuclei network. Inference requires ONNX Runtime; training requires PyTorch."""
