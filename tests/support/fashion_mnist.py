"""A ViT like the first in the Forget and Rewire paper, trained on Fashion-MNIST (Zalando Research, MIT licence)."""

import gzip
from pathlib import Path

import numpy as np
import timm
import torch

from tests.support import models

DATASET_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
PAPER_MODEL_SIZES = {"embed_dim": 512, "num_heads": 8, "depth": 1, "mlp_ratio": 0.5}


def load_split(split):
    """Return the normalized images and the labels of `split`, which is "train" or "t10k"."""
    images, labels = (
        np.frombuffer(
            gzip.decompress((DATASET_DIRECTORY / f"{split}-{name}-ubyte.gz").read_bytes()), "u1", offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return (images.reshape(-1, 1, 28, 28).astype("f4") / 255 - 0.286) / 0.353, labels.astype("i8")


def train_model(directory, sizes, step_count):
    """Train a ViT, save it in `directory`, and return it.

    The test set is saved in two halves: calibration.safetensors for `beamrig-dut far`, and evaluation.safetensors for
    `beamrig-dut stress`.
    """
    torch.manual_seed(0)
    args = {"img_size": 28, "patch_size": 7, "in_chans": 1, **sizes}
    model = timm.create_model("vit_tiny_patch16_224", num_classes=10, **args)
    images, labels = map(torch.tensor, load_split("train"))
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.5 / sizes["embed_dim"], total_steps=step_count)
    with torch.enable_grad():
        for batch in torch.randint(len(images), (step_count, 128)):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
    timm.models._hub.save_for_hf(model, directory, model_args=args, safe_serialization=True)
    images, labels = load_split("t10k")
    for name, half in (("calibration", slice(5000)), ("evaluation", slice(5000, None))):
        models.save_tensors(directory / f"{name}.safetensors", {"input": images[half], "labels": labels[half]})
    return model.eval()
