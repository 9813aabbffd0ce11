"""Checkpoint loading, preprocessing and outputs, compared with transformers and timm."""

import json

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

from tests.support import models
from tests.support.programs import CUDA_EMULATED, RELEASE, SANITIZED
from tests.support.timm_reference import randomize_weights

VIT_B = "google/vit-base-patch16-224"
torch.set_grad_enabled(False)


def load_rgb_images(paths):
    return [Image.open(path).convert("RGB") for path in paths]


def test_vit_b_on_photographs_matches_transformers(sample_images, tmp_path):
    # beamrig-dut runs first, so that it downloads the model and transformers must accept its cache layout.
    results = RELEASE.run_json("beamrig-dut", "infer", "--model", VIT_B, *sample_images, timeout=600)["results"]
    model = transformers.AutoModelForImageClassification.from_pretrained(VIT_B).eval()
    pixels = transformers.AutoImageProcessor.from_pretrained(VIT_B)(
        load_rgb_images(sample_images), return_tensors="pt"
    ).pixel_values
    logits = model(pixels).logits
    for result, top in zip(results, logits.topk(5).indices.tolist(), strict=True):
        assert [entry["class"] for entry in result["top"]] == top, result["input"]
        assert result["top"][0]["label"] == model.config.id2label[top[0]]

    difference = np.abs(models.run_inference(RELEASE, VIT_B, tmp_path, images=pixels)["output"] - logits.numpy()).max()
    print(f"largest difference in logits: {difference:.2g}")
    assert difference < 1e-3


def assert_both_backends_match(expected, directory, pixels):
    for programs, device in ((SANITIZED, "cpu"), (CUDA_EMULATED, "cuda")):
        actual = models.run_inference(programs, directory, directory, "--device", device, "--batch", 2, images=pixels)[
            "output"
        ]
        np.testing.assert_allclose(actual, expected, atol=3e-5)


@pytest.mark.parametrize("options", [{}, {"hidden_act": "gelu_new", "qkv_bias": False, "layer_norm_eps": 0.1}])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_transformers_checkpoint_output_matches_transformers(tmp_path, options, dtype):
    sizes = {"hidden_size": 36, "num_hidden_layers": 2, "num_attention_heads": 3, "intermediate_size": 50}
    config = transformers.ViTConfig(image_size=24, patch_size=6, num_labels=7, **sizes, **options)
    model, pixels = randomize_weights(transformers.ViTForImageClassification(config)), torch.randn(3, 3, 24, 24)
    model.to(dtype).save_pretrained(tmp_path)
    assert_both_backends_match(model.float()(pixels).logits, tmp_path, pixels)


@pytest.mark.parametrize("options", [{}, {"global_pool": "avg", "qkv_bias": False, "img_size": [12, 20]}])
def test_timm_checkpoint_output_matches_timm(tmp_path, options):
    config = models.build_small_vit_config(**options)
    model = randomize_weights(timm.create_model(config["architecture"], num_classes=11, **config["model_args"]))
    timm.models._hub.save_for_hf(model, tmp_path, model_args=config["model_args"], safe_serialization=True)
    pixels = torch.randn(3, 3, *config["model_args"]["img_size"])
    assert_both_backends_match(model(pixels), tmp_path, pixels)


@pytest.mark.parametrize("name", ["vit_tiny_patch16_384", "vit_small_patch32_224", "deit_base_patch16_224"])
def test_bundle_of_named_architecture_loads_in_timm_with_same_output(tmp_path, name):
    options = ("--random-weights", "--random-inputs", 1, "--device", "cpu", "--output", tmp_path / "bundle")
    RELEASE.check_output("beamrig-dut", "golden", "--model", name, *options)
    stored, model = load_file(tmp_path / "bundle"), timm.create_model(name).eval()
    model.load_state_dict({key: stored[key] for key in model.state_dict()})
    np.testing.assert_allclose(stored["output"], model(stored["input"]), atol=1e-4)


@pytest.mark.parametrize("mode", ["center", "squash", "border"])
@pytest.mark.parametrize("filter_name, size", [("bicubic", [64, 64]), ("bilinear", [64, 64]), ("bicubic", [96, 65])])
def test_preprocessing_matches_timm(sample_images, tmp_path, mode, filter_name, size):
    settings = {"crop_mode": mode, "interpolation": filter_name, "crop_pct": 0.875, "input_size": [3, *size]}
    settings |= {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
    (tmp_path / "config.json").write_text(
        json.dumps(models.build_small_vit_config(settings, img_size=size, patch_size=32))
    )
    actual = models.run_inference(SANITIZED, tmp_path, tmp_path, "--random-weights", *sample_images)["input"]
    transform = timm.data.create_transform(**settings)
    np.testing.assert_allclose(
        actual, torch.stack([transform(image) for image in load_rgb_images(sample_images)]), atol=1e-6
    )


def test_center_crop_preprocessing_matches_transformers(sample_images, tmp_path):
    sizes = {"size": {"shortest_edge": 73}, "crop_size": {"height": 64, "width": 64}, "do_center_crop": True}
    processor = transformers.ViTImageProcessorPil(resample=3, image_mean=[0.1, 0.2, 0.3], **sizes)
    processor.save_pretrained(tmp_path)
    transformers.ViTConfig(image_size=64, hidden_size=12, num_hidden_layers=1).save_pretrained(tmp_path)
    actual = models.run_inference(SANITIZED, tmp_path, tmp_path, "--random-weights", *sample_images)["input"]
    np.testing.assert_allclose(
        actual, processor(load_rgb_images(sample_images), return_tensors="pt").pixel_values, atol=1e-6
    )
