conda_env onnx python=3.12 onnx 'onnxruntime=*=*cpu' numpy
