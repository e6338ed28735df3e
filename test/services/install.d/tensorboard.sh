# TensorBoard 2.20 imports pkg_resources, which later setuptools no longer has.
conda_env tensorboard python=3.12 tensorboard=2.20 'setuptools<81'
