"""Each model family compared with timm: complete models, kernels, hardened models and injected faults."""

import json
import math
import os

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file

from tests.support import families, models, timm_reference
from tests.support.programs import CUDA_EMULATED, RELEASE, SANITIZED
from tests.support.timm_reference import compute_relative_error

BACKENDS = {"cpu": SANITIZED, "cuda": CUDA_EMULATED}
VARIANTS = [
    *((family, {}) for family in families.FAMILIES),
    ("vit", {"global_pool": "avg", "pre_norm": False, "in_chans": 1}),
    ("eva", {"qkv_fused": True, "scale_mlp": False, "global_pool": "token", "ref_feat_shape": [3, 7]}),
    ("eva", {"qkv_bias": False, "mlp_ratio": 1.3}),
    ("swin", {"window_size": [2, 8], "pretrained_window_sizes": [0, 0], "qkv_bias": False, "mlp_ratio": 1.5}),
    ("maxvit", {"stem_width": 5, "img_size": [15, 16], "depths": [1, 1], "transformer_partition_ratio": 7}),
]


@pytest.mark.parametrize("family, overrides", VARIANTS)
def test_both_backends_match_timm(tmp_path, family, overrides):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, **overrides)
    for programs, device in (
        (SANITIZED, "cpu"),
        (CUDA_EMULATED, "cuda"),
        (CUDA_EMULATED.with_env(CUDA_EMULATOR_ORDER="reverse"), "cuda"),
    ):
        actual = models.run_inference(programs, tmp_path, tmp_path, "--device", device, "--batch", 3, images=pixels)[
            "output"
        ]
        assert compute_relative_error(actual, model(pixels)) < 1e-4


@pytest.mark.parametrize(
    "family, overrides",
    [
        ("swin", {"img_size": [70, 70], "window_size": 35, "depths": [1], "num_heads": [2]}),
        ("eva", {"img_size": [126, 154], "embed_dim": 136}),
        ("maxvit", {"img_size": [64, 96]}),
    ],
)
def test_larger_shapes_are_bit_identical_for_any_thread_count(tmp_path, family, overrides):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, 2, **overrides)
    first, *others = (
        models.run_inference(SANITIZED, tmp_path, tmp_path, "--batch", batch, "--threads", threads, images=pixels)[
            "output"
        ]
        for batch, threads in ((2, 1), (2, 3), (1, 7))
    )
    assert compute_relative_error(first, model(pixels)) < 1e-4 and all((other == first).all() for other in others)


@pytest.mark.parametrize("family", families.FAMILIES)
@pytest.mark.parametrize(
    "precision, min_error, max_error", [("tf32", 1e-5, 2e-2), ("fp16", 1e-5, 2e-2), ("bf16", 1e-3, 0.15)]
)
def test_lower_precision_error_is_within_expected_range(tmp_path, family, precision, min_error, max_error):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, 1)
    options = ("--device", "cuda", "--precision", precision)
    if (family, precision) == ("maxvit", "fp16"):
        assert "use bf16" in CUDA_EMULATED.run_expecting_error("beamrig-dut", "bench", "--model", tmp_path, *options)
        return
    actual = models.run_inference(CUDA_EMULATED, tmp_path, tmp_path, *options, images=pixels)["output"]
    assert min_error < compute_relative_error(actual, model(pixels)) < max_error


@pytest.mark.parametrize(
    "name", ["vit_base_patch32_clip_224", "eva02_tiny_patch14_336", "swinv2_tiny_window8_256", "maxvit_tiny_tf_224"]
)
def test_bundle_of_small_named_architecture_matches_timm(tmp_path, name):
    options = ("--random-weights", "--random-inputs", 1, "--device", "cpu", "--output", tmp_path / "bundle")
    RELEASE.check_output("beamrig-dut", "golden", "--model", name, *options)
    stored, model = load_file(tmp_path / "bundle"), timm.create_model(name).eval().requires_grad_(False)
    model.load_state_dict({key: stored[key] for key in model.state_dict() if "num_batches_tracked" not in key})
    assert compute_relative_error(stored["output"].numpy(), model(stored["input"])) < 1e-4


@pytest.mark.skipif(not os.environ.get("BEAMRIG_FULL_SIZE"), reason="BEAMRIG_FULL_SIZE is not set")
@pytest.mark.parametrize("name", families.PAPER_ARCHITECTURES)
def test_full_size_model_matches_timm(tmp_path, name):
    model = timm_reference.save_random_model(tmp_path, name)
    pixels = torch.randn(1, *model.pretrained_cfg["input_size"])
    error = compute_relative_error(
        models.run_inference(RELEASE, tmp_path, tmp_path, images=pixels)["output"], model(pixels)
    )
    (tmp_path / "model.safetensors").unlink()
    print(f"{name}: {error:.2g}")
    assert error < 1e-4


def test_every_supported_architecture_has_timm_tensor_shapes(tmp_path):
    """Each checkpoint is a sparse file with timm's tensor names and shapes.

    The error about block 999 is raised only after the names and shapes have been validated.
    """
    checked_count = 0
    for name in timm.list_models(["vit_*_clip_*", "eva02_*", "swinv2_*", "maxvit_*_tf_*"]):
        (tmp_path / "config.json").write_text(json.dumps({"architecture": name}))
        (tmp_path / "model.safetensors").unlink(missing_ok=True)
        command = ("beamrig-dut", "bench", "--model", tmp_path, "--kernel", "mlp", "--block", 999)
        if "is not supported" in RELEASE.run_expecting_error(*command):
            continue
        header, end = {}, 0
        with torch.device("meta"):
            weights = timm.create_model(name, num_classes=1000).state_dict()
        for key, values in weights.items():
            header[key] = {
                "dtype": "F32",
                "shape": values.shape,
                "data_offsets": [end, end := end + 4 * values.numel()],
            }
        text = json.dumps(header).encode()
        with (tmp_path / "model.safetensors").open("wb") as file:
            file.write(len(text).to_bytes(8, "little") + text)
            file.truncate(file.tell() + end)
        assert "there is no block 999" in RELEASE.run_expecting_error(*command), name
        checked_count += 1
    assert checked_count == 49


def test_maxvit_large_has_384_clamp_sites_as_in_paper():
    with torch.device("meta"):
        model, calls = timm.create_model("maxvit_large_tf_384").eval(), []
        for module in timm_reference.find_clamp_sites(model, "maxvit").values():
            module.register_forward_hook(lambda *_: calls.append(1))
        model(torch.zeros(1, 3, 384, 384))
    assert len(calls) == 384


KERNEL_SUBMODULES = {
    "vit": {"mlp": "blocks.1.mlp", "attention": "blocks.1.attn", "block": "blocks.1", "layernorm": "blocks.1.norm1"},
    "eva": {"mlp": "blocks.1.mlp", "attention": "blocks.1.attn", "block": "blocks.1"},
    "swin": {"mlp": "layers.0.blocks.1.mlp", "block": "layers.0.blocks.1", "layernorm": "layers.0.blocks.1.norm1"},
    "maxvit": {"mlp": "stages.0.blocks.1.attn_block.mlp", "block": "stages.0.blocks.1"},
}


@pytest.mark.parametrize(
    "family, kernel", [(family, kernel) for family in KERNEL_SUBMODULES for kernel in KERNEL_SUBMODULES[family]]
)
def test_kernel_activations_match_timm_submodule(tmp_path, family, kernel):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, 2)
    activations = {}
    model.get_submodule(KERNEL_SUBMODULES[family][kernel]).register_forward_hook(
        lambda _, inputs, output: activations.update(input=inputs[0], output=output)
    )
    model(pixels)
    assert activations.keys() == {"input", "output"}
    input_path, bundle = models.save_tensors(tmp_path / "x", {"input": pixels.numpy()}), tmp_path / "bundle"
    for device, programs in BACKENDS.items():
        options = ("--kernel", kernel, "--block", 1, "--device", device, "--input", input_path, "--output", bundle)
        programs.check_output("beamrig-dut", "golden", "--model", tmp_path, *options)
        for name, expected in activations.items():
            channels_last = expected.permute(0, 2, 3, 1) if (family, kernel) == ("maxvit", "block") else expected
            assert (
                compute_relative_error(models.load_tensors(bundle)[name].reshape(channels_last.shape), channels_last)
                < 1e-4
            )


@pytest.mark.parametrize("family, overrides", VARIANTS[:6])
def test_profile_range_matches_timm_identity_layers(tmp_path, family, overrides):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, **overrides)
    extremes = []
    for module in timm_reference.find_clamp_sites(model, family).values():
        module.register_forward_hook(lambda _m, _i, output: extremes.extend(map(float, output.aminmax())))
    model(pixels)
    input_path = models.save_tensors(tmp_path / "x", {"input": pixels.numpy()})
    options = ("--model", tmp_path, "--input", input_path, "--batch", 2)
    profile = SANITIZED.run_json("beamrig-dut", "profile", *options, "--output", tmp_path / "profile")
    assert profile["range"] == pytest.approx([min(extremes), max(extremes)], rel=1e-4)
    hardening = ("--harden", "maximals", "--profile", tmp_path / "profile", "--device", "cpu")
    manifest = SANITIZED.run_json("beamrig-dut", "golden", *options, *hardening, "--output", tmp_path / "bundle")
    assert manifest["bounds"] == [round(1.3 * min(extremes)), round(1.3 * max(extremes))]


@pytest.mark.parametrize("family, overrides", VARIANTS[:6])
def test_clamped_output_matches_timm_with_narrow_bounds(tmp_path, family, overrides):
    """With these bounds every site changes values, so an extra or missing site changes the output."""
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, **overrides)
    plain = model(pixels)
    timm_reference.add_clamp_hooks(model, family, -0.4, 0.3)
    assert compute_relative_error(plain.numpy(), model(pixels)) > 0.01
    for device, programs in BACKENDS.items():
        options = ("--device", device, "--harden", "maximals", "--bounds=-0.4,0.3")
        assert (
            compute_relative_error(
                models.run_inference(programs, tmp_path, tmp_path, *options, images=pixels)["output"], model(pixels)
            )
            < 1e-4
        )


def apply_fault(values, fault):
    flat = values.view(-1)[fault["index"] : fault["index"] + fault["count"]]
    if "bits" in fault:
        flat.view(torch.int32).bitwise_xor_(int(np.uint32(fault["bits"]).view("i4")))
    else:
        flat.fill_(math.nan if fault["value"] is None else fault["value"])
    return values


def run_with_fault(model, pixels, fault):
    """Return the logits of the PyTorch `model` with `fault` applied to a weight or to a module's output."""
    if fault["in"] == "weights":
        weight = model.get_parameter(fault["tensor"])
        original = weight.clone()
        apply_fault(weight, fault)
        logits = model(pixels)
        weight.copy_(original)
        return logits
    module = model.get_submodule(fault["tensor"])

    def hook(_module, _inputs, output):
        if isinstance(module, torch.nn.Conv2d):
            return apply_fault(output.permute(0, 2, 3, 1).contiguous(), fault).permute(0, 3, 1, 2)
        return apply_fault(output.contiguous(), fault)

    with module.register_forward_hook(hook):
        return model(pixels)


@pytest.mark.parametrize("device", BACKENDS)
@pytest.mark.parametrize(
    "family, site_options",
    [
        ("vit", ("--module", "mlp")),
        ("vit", ("--module", "attn.qkv")),
        ("eva", ("--module", "mlp.fc2")),
        ("swin", ("--module", "norm2", "--layer", 0)),
        ("maxvit", ("--module", "conv3_1x1")),
    ],
)
def test_injected_fault_output_matches_hardened_timm(tmp_path, family, site_options, device):
    model, pixels = timm_reference.save_reduced_model(tmp_path, family, 2)
    input_path, bound = models.save_tensors(tmp_path / "x", {"input": pixels.numpy()}), 40
    options = ("--harden", "maximals", f"--bounds=-{bound},{bound}", "--in", "activations,weights", "--device", device)
    options += ("--count", 60 if device == "cpu" else 10, "--list", "--output", tmp_path / "logits")
    result = BACKENDS[device].run_json(
        "beamrig-dut", "inject", "--model", tmp_path, "--input", input_path, *site_options, *options
    )
    faults = [fault for fault in result["faults"] if fault["hardening"] == "maximals"]
    clamp_count, clamped_fault_count = timm_reference.add_clamp_hooks(model, family, -bound, bound), 0
    for fault, actual in zip(faults, models.load_tensors(tmp_path / "logits")["maximals"], strict=True):
        clamp_count[0] = 0
        expected = run_with_fault(model, pixels[fault["input"]][None], fault)[0]
        assert (fault["clamps"] > 0) == (clamp_count[0] > 0), fault
        assert np.isnan(actual).any() == bool(expected.isnan().any()), fault
        assert np.isnan(actual).any() or compute_relative_error(actual, expected) < 1e-3, fault
        clamped_fault_count += fault["clamps"] > 0
    assert clamped_fault_count >= 3
