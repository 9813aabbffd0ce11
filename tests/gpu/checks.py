"""Correctness checks of the CUDA backend.

They rely on `beamrig-dut golden`, which compares each operation with the CPU, and the graph with the operations.
"""

import contextlib
import shutil
import subprocess

from tests.gpu.suite_context import TINY_VIT_ARGS, UnsupportedPrecisionError, name_steps
from tests.support.families import FAMILIES, PAPER_ARCHITECTURES, build_family_config, build_timm_config
from tests.support.programs import get_boottime_ns

PRECISIONS = ("fp32", "tf32", "fp16", "bf16")
# No dimension of this model is a multiple of a vector or tile size.
ODD_SIZED_CONFIG = build_timm_config(img_size=[23, 37], patch_size=5, embed_dim=35, num_heads=5, mlp_ratio=2.9, depth=1)
EDGE_CASE_CONFIGS = [
    ODD_SIZED_CONFIG,
    build_timm_config(**TINY_VIT_ARGS, global_pool="avg", qkv_bias=False),
    {
        "model_type": "vit",
        "hidden_act": "gelu_new",
        "num_hidden_layers": 1,
        "image_size": 8,
        "patch_size": 4,
        "hidden_size": 16,
        "num_attention_heads": 2,
        "intermediate_size": 40,
    },
]
WIDE_HEAD_CONFIG = build_timm_config(img_size=160, embed_dim=344, num_heads=2, mlp_ratio=13, depth=1)
# The five models of the MaxiMals paper, with their own widths and token counts but few blocks.
SHALLOW_PAPER_CONFIGS = [
    build_timm_config(architecture, **args)
    for architecture, args in zip(
        PAPER_ARCHITECTURES, [{"depth": 1}] * 3 + [{"depths": [2, 1, 1, 1]}, {"depths": [1, 1, 1, 1]}], strict=True
    )
]


def check_edge_cases_in_fp32(context):
    """The environment requests TF32, which the backend must ignore: its error would be ten times the bound."""
    programs = context.programs.with_env(NVIDIA_TF32_OVERRIDE=1)
    configs = EDGE_CASE_CONFIGS + ([] if context.is_small else [WIDE_HEAD_CONFIG])
    max_error = max(context.create_bundle(config, 3, programs=programs)[1] for config in configs)
    assert max_error < 2e-5, max_error
    return {"max_error": max_error}


def measure_errors_by_precision(context, configs):
    """Return the largest error against the CPU in each precision, and check that each bundle runs in a new process.

    The models are hardened, so `golden` also checks that no clamp replaces a value.
    """
    max_errors = {}
    for config in configs:
        for precision in PRECISIONS:
            with contextlib.suppress(UnsupportedPrecisionError):
                bundle, error = context.create_bundle(config, 1, "--precision", precision, "--harden", "maximals-tight")
                max_errors[precision] = max(max_errors.get(precision, 0), error)
                context.run_without_errors(bundle, "--iterations", 4)
    return max_errors


def check_families_in_each_precision(context):
    families = ["eva"] if context.is_small else FAMILIES
    return measure_errors_by_precision(context, [build_family_config(family) for family in families])


def check_paper_widths_in_each_precision(context):
    return None if context.is_small else measure_errors_by_precision(context, SHALLOW_PAPER_CONFIGS)


def check_bitwise_repeatability(context):
    duration_s = 1 if context.is_small else 30
    return context.run_without_errors(context.get_default_bundle(), "--duration", duration_s, "--scrub-every", 10)


def check_weight_repair(context):
    """Flips a bit of the first patch embedding weight every 20 ms. The schedule covers the next minute."""
    bundle, schedule = context.get_default_bundle(), context.directory / "fault_schedule"
    now_ns = get_boottime_ns()
    schedule.write_text("".join(f"{now_ns + i * 20_000_000} weight 0 {16 + i % 7}\n" for i in range(3000)))
    options = ("--duration", 1, "--strikes", schedule)
    reports = context.programs.run_bundle(bundle, *options, timeout=context.get_timeout_s())
    flips = [flip for report in reports if report["type"] == "repair" for flip in report["flips"]]
    assert {(flip["tensor"], flip["offset"]) for flip in flips} == {("patch_embed.proj.weight", 0)}, reports[:4]
    return {"repaired": len(flips)}


def check_clamps_on_injected_nans(context):
    options = ("--random-inputs", 1, "--fault", "nan", "--count", 4 if context.is_small else 200)
    rows = context.run_dut("inject", *context.write_model(context.config), *options)["rows"][:3]
    unhardened, _, tight = rows
    assert unhardened["critical"] > tight["critical"] and tight["clamped"] == tight["injections"], rows
    return {row["hardening"]: row["critical_share"] for row in rows}


def check_with_compute_sanitizer(context):
    """Covers both attention kernels, with more than one tile of keys."""
    if context.is_small or not shutil.which("compute-sanitizer"):
        return None
    tensor_core_config = build_family_config("eva", img_size=140, embed_dim=128, depth=1)
    for config, precision in ((ODD_SIZED_CONFIG, "fp32"), (tensor_core_config, "fp16")):
        bundle, _ = context.create_bundle(config, 3, "--precision", precision)
        workload = [context.programs.directory / "beamrig-dut", "run", "--bundle", bundle, "--iterations", "3"]
        for tool in ("memcheck", "racecheck", "synccheck"):
            command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", *workload]
            result = subprocess.run(command, capture_output=True, text=True, timeout=context.get_timeout_s())
            if "Device not supported" in result.stdout:
                return None
            assert result.returncode == 0, result.stdout[-2000:]
    return {}


PARTS = {
    "checks": name_steps(
        check_edge_cases_in_fp32,
        check_families_in_each_precision,
        check_paper_widths_in_each_precision,
        check_bitwise_repeatability,
        check_weight_repair,
        check_clamps_on_injected_nans,
        check_with_compute_sanitizer,
    )
}
