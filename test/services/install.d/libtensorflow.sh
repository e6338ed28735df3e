# Cluster tests give each process a network namespace of its own.
debian_packages iproute2
conda_env libtensorflow 'libtensorflow=2.19.1=cpu*'
