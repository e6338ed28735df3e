"""Saves small PyTorch models into a folder as safetensors, and prints an input and the outputs of each as JSON."""
import json
import sys
from collections import OrderedDict

import torch
from safetensors.torch import save_file
from torch import nn

torch.manual_seed(0)


class Images(nn.Sequential):
    def __init__(self):
        super().__init__(
            OrderedDict(
                conv=nn.Conv2d(3, 4, (3, 2)),
                norm=nn.BatchNorm2d(4),
                relu=nn.ReLU(),
                depthwise=nn.Conv2d(4, 4, 3, padding=1, groups=4),
                up=nn.ConvTranspose2d(4, 6, 2, stride=2),
                pool=nn.AdaptiveAvgPool2d(1),
                flatten=nn.Flatten(),
                square=nn.Linear(6, 6),
            )
        )

    def forward(self, channels_last):
        return super().forward(channels_last.permute(0, 3, 1, 2))


class Tokens(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(10, 4)
        self.layernorm = nn.LayerNorm(4)
        self.temporal = nn.Conv1d(4, 5, 2)
        self.lstm = nn.LSTM(5, 3, batch_first=True)
        self.other_head = nn.Linear(3, 2)

    def forward(self, ids):
        steps = self.temporal(self.layernorm(self.embed(ids)).transpose(1, 2)).transpose(1, 2)
        return self.lstm(steps)[0][:, -1]


results = {}
for name, model, x in [("images", Images(), torch.randn(5, 6, 5, 3)), ("tokens", Tokens(), torch.randint(10, (5, 4)))]:
    # A few steps move the weights and the batch statistics off their initial values.
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    for _ in range(3):
        optimizer.zero_grad()
        (model(x) - 1).square().mean().backward()
        optimizer.step()
    model.eval()
    if name == "tokens":
        # TF.js's LSTM has one bias where PyTorch's has two.
        with torch.no_grad():
            model.lstm.bias_ih_l0 += model.lstm.bias_hh_l0
            model.lstm.bias_hh_l0.zero_()
    results[name] = {"input": x.tolist()}
    for dtype in ["float32", "float16", "bfloat16"]:
        save_file(model.to(getattr(torch, dtype)).state_dict(), f"{sys.argv[1]}/{name}-{dtype}.safetensors")
        results[name][dtype] = model.float()(x).tolist()
print(json.dumps(results))
