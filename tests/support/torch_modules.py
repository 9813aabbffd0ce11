"""Converts a bundle's model or kernel to a PyTorch module with the same weights."""

import timm
import torch

KERNEL_SUBMODULES = {
    "mlp": "blocks.0.mlp",
    "attention": "blocks.0.attn",
    "block": "blocks.0",
    "layernorm": "blocks.0.norm1",
}


def build_torch_module(tensors, config, kernel=None):
    """Return the module for the bundle's `tensors` and the timm `config`, or only its submodule for `kernel`."""
    if kernel == "gemm":
        module, name = torch.nn.Linear(*reversed(tensors["gemm.weight"].shape), bias=False), "gemm"
    else:
        model = timm.create_model(config["architecture"], num_classes=config["num_classes"], **config["model_args"])
        name = KERNEL_SUBMODULES.get(kernel, "")
        module = model.get_submodule(name)
    keys = [key for key in module.state_dict() if "num_batches_tracked" not in key]
    module.load_state_dict({key: tensors[f"{name}.{key}".lstrip(".")] for key in keys})
    return module.eval().requires_grad_(False)
