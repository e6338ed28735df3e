# The newest Node that the package promises to run on. The oldest is the one that runs these tests.
conda_env node 'nodejs=24'
