"""Checks and runs ONNX files. Each line of input is {file, batches}; each line of output describes that file."""
import json
import sys

import numpy as np
import onnx
import onnxruntime

DTYPES = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
    "tensor(string)": object,
}


def as_array(values, dtype):
    # JSON has no NaN, so null stands for it. NumPy converts None to NaN in a float array.
    return np.array(values, dtype=DTYPES[dtype])


def run(file, batches):
    model = onnx.load(file)
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    results = []
    for batch in batches:
        values = session.run(None, {each.name: as_array(batch[each.name], each.type) for each in session.get_inputs()})
        results.append({name: value.tolist() for name, value in zip(names, values)})
    return {
        "inputs": {each.name: each.shape for each in session.get_inputs()},
        "operators": sorted({node.op_type for node in model.graph.node}),
        "results": results,
    }


for line in sys.stdin:
    try:
        answer = json.dumps(run(**json.loads(line)), allow_nan=False)
    except Exception as error:
        answer = json.dumps({"error": str(error)})
    print(answer, flush=True)
