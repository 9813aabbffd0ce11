"""The backward pass compared with autograd, and Forget and Rewire on a trained model."""

import pytest
import torch
import transformers

from tests.support import fashion_mnist, models, timm_reference
from tests.support.programs import RELEASE, SANITIZED


def compute_gradients(directory, tensors, *options):
    """Run `beamrig-dut far`, and return the indices of the inputs that it sampled and the gradients by weight name."""
    options += (
        "--input",
        models.save_tensors(directory / "x", {name: values.numpy() for name, values in tensors.items()}),
    )
    options += ("--share", 0, "--output", directory / "far", "--gradients", directory / "gradients")
    SANITIZED.check_output("beamrig-dut", "far", "--model", directory, *options)
    gradients = models.load_tensors(directory / "gradients")
    return gradients.pop("samples").tolist(), gradients


@pytest.mark.parametrize(
    "overrides", [{}, {"global_pool": "avg", "pre_norm": False, "qkv_bias": False, "embed_dim": 400, "depth": 1}]
)
@pytest.mark.parametrize("labelled", [True, False])
def test_gradients_match_autograd(tmp_path, overrides, labelled):
    model, pixels = timm_reference.save_reduced_model(tmp_path, "vit", 140, **overrides)
    labels = torch.randint(11, (140,)) if labelled else model(pixels).argmax(1)
    samples, gradients = compute_gradients(tmp_path, {"input": pixels} | ({"labels": labels} if labelled else {}))
    with torch.enable_grad():
        torch.nn.functional.cross_entropy(model.requires_grad_()(pixels[samples]), labels[samples]).backward()
    assert len(samples) == 70 and len(gradients) == 2 + 4 * len(model.blocks)
    max_error = max(
        timm_reference.compute_relative_error(gradient, model.get_parameter(name).grad)
        for name, gradient in gradients.items()
    )
    print(f"largest relative error: {max_error:.2g}")
    assert max_error < 1e-4


def test_gradients_match_autograd_with_tanh_gelu(tmp_path):
    sizes = {"hidden_size": 12, "num_hidden_layers": 1, "num_attention_heads": 3, "intermediate_size": 50}
    config = transformers.ViTConfig(image_size=12, patch_size=6, num_labels=7, hidden_act="gelu_new", **sizes)
    model = timm_reference.randomize_weights(transformers.ViTForImageClassification(config))
    pixels, labels = torch.randn(8, 3, 12, 12), torch.randint(7, (8,))
    model.save_pretrained(tmp_path)
    samples, gradients = compute_gradients(tmp_path, {"input": pixels, "labels": labels})
    with torch.enable_grad():
        model.requires_grad_()(pixels[samples], labels=labels[samples]).loss.backward()
    expected = model.vit.embeddings.patch_embeddings.projection.weight.grad
    assert timm_reference.compute_relative_error(gradients["patch_embed.proj.weight"], expected) < 1e-4


def test_rewiring_preserves_accuracy_and_search_needs_fewer_flips_than_random(tmp_path):
    model = fashion_mnist.train_model(tmp_path, {"embed_dim": 48, "num_heads": 4, "depth": 1, "mlp_ratio": 1}, 250)
    model_options = ("--model", tmp_path, "--held-out", 1000, "--input")
    far_result = RELEASE.run_json(
        "beamrig-dut", "far", *model_options, tmp_path / "calibration.safetensors", "--output", tmp_path / "far"
    )
    options = ("--far", tmp_path / "far", "--bits", "no-exponent", "--seeds", 2)
    stress_result = RELEASE.run_json(
        "beamrig-dut", "stress", *model_options, tmp_path / "evaluation.safetensors", *options
    )
    evaluation_set = {
        name: torch.tensor(values) for name, values in models.load_tensors(tmp_path / "evaluation.safetensors").items()
    }
    accuracy = float((model(evaluation_set["input"]).argmax(1) == evaluation_set["labels"]).float().mean())
    assert accuracy > 0.7 and stress_result["plain_accuracy"] == pytest.approx(accuracy, abs=0.04)
    assert far_result["rewired"] > 20 and far_result["plain_accuracy"] - far_result["accuracy"] <= 0.02 + 1e-9
    assert stress_result["plain_accuracy"] - stress_result["rewired_accuracy"] < 0.04
    random_row, *search_rows = stress_result["rows"]
    assert search_rows
    assert all(row[key] < random_row[key] / 50 for row in search_rows for key in ("plain_mean", "rewired_mean"))
