"""Configs of the supported model families: reduced versions, and the architectures of the MaxiMals paper."""

import json

PAPER_ARCHITECTURES = [
    "vit_large_patch14_clip_224",
    "vit_huge_patch14_clip_224",
    "eva02_large_patch14_448",
    "swinv2_large_window12to16_192to256",
    "maxvit_large_tf_384",
]

# Each entry keeps every layer type of the full-size architecture, with fewer and narrower blocks.
FAMILIES = {
    "vit": ("vit_large_patch14_clip_224", {"img_size": [28, 42], "embed_dim": 20, "depth": 2, "num_heads": 2}),
    "eva": ("eva02_large_patch14_448", {"img_size": [28, 42], "embed_dim": 16, "depth": 2, "num_heads": 2}),
    "swin": (
        "swinv2_large_window12to16_192to256",
        {
            "img_size": [16, 32],
            "patch_size": 2,
            "embed_dim": 6,
            "depths": [2, 2],
            "num_heads": [2, 3],
            "window_size": 4,
        },
    ),
    "maxvit": (
        "maxvit_large_tf_384",
        {
            "img_size": [16, 24],
            "embed_dim": [8, 12],
            "depths": [2, 1],
            "stem_width": 8,
            "head_hidden_size": 10,
            "transformer_dim_head": 4,
            "transformer_partition_ratio": 8,
        },
    ),
}


def build_timm_config(architecture="vit_tiny_patch16_224", class_count=11, **args):
    """Return the contents of a timm config.json for `architecture`, with `args` as its model_args."""
    return {"architecture": architecture, "num_classes": class_count, "model_args": args}


def build_family_config(family, **overrides):
    """Return the timm config of the reduced model of `family`, with `overrides` applied to its model_args."""
    architecture, args = FAMILIES[family]
    return build_timm_config(architecture, **args | overrides)


def write_family_config(directory, family, **overrides):
    """Write the reduced config of `family` to `directory`, and return the options that load it with seeded weights."""
    directory.mkdir(exist_ok=True)
    (directory / "config.json").write_text(json.dumps(build_family_config(family, **overrides)))
    return "--model", directory, "--random-weights"
