conda_env mlflow python=3.12 mlflow=3.10.1
