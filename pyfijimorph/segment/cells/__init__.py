"""Cell models, which detect and classify cells. Inference requires only ONNX Runtime."""
