"""Reference models from timm, with random weights and optionally the hardening of the MaxiMals paper."""

import re

import timm
import torch

from tests.support import families

# The paper clamps at timm's Identity layers. These patterns exclude the ones that timm has added since.
CLAMP_SITE_PATTERNS = {
    "vit": r"patch_embed\.norm|patch_drop|norm_pre|norm|fc_norm|blocks\.\d+\.(attn\.[qk]_norm|ls\d|drop_path\d)",
    "eva": r"patch_embed\.norm|norm|fc_norm|blocks\.\d+\.(attn\.norm|drop_path\d)",
    "swin": r".*(drop_path\d|downsample|flatten)",
    "maxvit": r".*(?<!mlp\.norm)",
}


def randomize_weights(model):
    """Randomize every parameter and batch statistic, so that an implementation that omits one gives other outputs."""
    torch.manual_seed(0)
    with torch.no_grad():
        for name, values in model.state_dict().items():
            if name.endswith("running_var"):
                values.uniform_(0.5, 2)
            elif name.endswith("logit_scale"):
                values.copy_(torch.linspace(1, 5, values.numel()).view_as(values))  # The last value exceeds the cap.
            elif values.dim() in (2, 4):
                values.normal_(std=values[0].numel() ** -0.5)
            elif values.is_floating_point():
                values.normal_(mean=float(name.endswith("weight")), std=0.3)
    return model.eval().requires_grad_(False)


def save_random_model(directory, architecture, args=None, **options):
    """Create a timm model with random weights, save it in `directory` in the Hugging Face layout, and return it."""
    model = randomize_weights(timm.create_model(architecture, **options, **(args or {})))
    timm.models._hub.save_for_hf(model, directory, model_args=args, safe_serialization=True)
    return model


def save_reduced_model(directory, family, input_count=3, **overrides):
    """Save the reduced model of `family` in `directory`, and return it with `input_count` random inputs."""
    config = families.build_family_config(family, **overrides)
    args = config["model_args"]
    model = save_random_model(directory, config["architecture"], args, num_classes=11)
    return model, torch.randn(input_count, args.get("in_chans", 3), *args["img_size"])


def find_clamp_sites(model, family):
    """Return the Identity modules at which the paper clamps activations, indexed by name."""
    return {
        name: module
        for name, module in model.named_modules()
        if isinstance(module, torch.nn.Identity) and re.fullmatch(CLAMP_SITE_PATTERNS[family], name)
    }


def add_clamp_hooks(model, family, low, high):
    """Clamp each site's output to [low, high]. Return a one-item list that accumulates the number of clamped values."""
    clamp_count = [0]

    def clamp_output(_module, _inputs, output):
        clamp_count[0] += int((~((output >= low) & (output <= high))).sum())
        return output.nan_to_num(0, high, low).clamp(low, high)

    for module in find_clamp_sites(model, family).values():
        module.register_forward_hook(clamp_output)
    return clamp_count


def compute_relative_error(actual, expected):
    """Return the maximum absolute error, divided by the maximum absolute value of `expected`."""
    expected = torch.as_tensor(expected)
    return float((torch.tensor(actual).float() - expected).abs().max() / expected.abs().max())
