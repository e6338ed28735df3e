conda_env safetensors python=3.12 safetensors numpy
