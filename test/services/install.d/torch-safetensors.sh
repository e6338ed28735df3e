conda_env torch-safetensors 'pytorch=*=cpu_mkl*' numpy packaging safetensors
