"""The reference runtimes: PyTorch in eager mode with timm, and ONNX Runtime with all optimizations."""

import os
import warnings

import onnxruntime
import torch

THREADS = min(len(os.sched_getaffinity(0)), 32)


def prepare_pytorch(module, inputs):
    """Return a function that runs `module` on `inputs`."""
    torch.set_num_threads(THREADS)
    return torch.inference_mode()(lambda: module(inputs))


def export_onnx(module, inputs, path):
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            torch.nn.Sequential(module).eval(),
            inputs,
            str(path),
            input_names=["x"],
            dynamic_axes={"x": {0: "batch"}},
            dynamo=False,
        )
    return path


def prepare_onnx_runtime(path, inputs):
    """Return a function that runs the model at `path`. The batch size is fixed, so that shapes are constant-folded."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    options.add_free_dimension_override_by_name("batch", len(inputs))
    options.add_session_config_entry("session.force_spinning_stop", "1")  # Spinning slows the next runtime.
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: torch.from_numpy(session.run(None, {"x": inputs.numpy()})[0])
