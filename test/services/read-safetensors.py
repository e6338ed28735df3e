"""Prints what Python's safetensors finds in a file, and the checksum as docs/checkpoints.md defines it."""

import hashlib
import json
import sys

from safetensors import safe_open

BLOCK = 2**20

with open(sys.argv[1], "rb") as file:
    data = bytearray(file.read())
data[37 : 37 + 64] = b"0" * 64
digests = b"".join(hashlib.sha256(data[start : start + BLOCK]).digest() for start in range(0, len(data), BLOCK))

with safe_open(sys.argv[1], "numpy") as file:
    arrays = {name: file.get_tensor(name) for name in file.keys()}
    metadata = file.metadata()
tensors = {
    name: {"dtype": str(array.dtype), "shape": array.shape, "head": [str(x) for x in array.flat[:6]]}
    for name, array in arrays.items()
}
print(json.dumps({"metadata": metadata, "tensors": tensors, "checksum": hashlib.sha256(digests).hexdigest()}))
