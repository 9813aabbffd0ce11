"""Runs a small PyTorch classifier on the same inputs repeatedly: python3 classifier.py [ITERATIONS]"""

import copy
import itertools
import sys

import torch

import beamrig

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
reference_model = torch.nn.Sequential(torch.nn.Linear(256, 1024), torch.nn.GELU(), torch.nn.Linear(1024, 10)).eval()
inputs = torch.randn(32, 256)

with beamrig.Run(model="mlp", batch=len(inputs), device=device) as run, torch.no_grad():
    model = copy.deepcopy(reference_model).to(device)
    golden = model(inputs.to(device)).cpu()
    for _ in range(int(sys.argv[1])) if len(sys.argv) > 1 else itertools.count():
        with run.iteration():
            output = model(inputs.to(device)).cpu()  # the copy waits for the GPU
        if not torch.equal(output, golden):
            run.sdc(
                f"differs by up to {(output - golden).abs().max():.3g}",
                critical=bool(output.isnan().any() or (output.argmax(1) != golden.argmax(1)).any()),
                wrong_values=int((output != golden).sum()),
                payload=output.numpy().tobytes(),
            )
            model.load_state_dict(reference_model.state_dict())  # or one upset would repeat forever
