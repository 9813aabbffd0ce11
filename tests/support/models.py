"""Small models in timm's layout, safetensors I/O, and a float64 NumPy ViT that computes expected outputs."""

import json
import struct

import numpy as np
from scipy import special

SAFETENSORS_DTYPES = {
    "F32": "<f4",
    "F16": "<f2",
    "F64": "<f8",
    "U8": "u1",
    "U32": "<u4",
    "I32": "<i4",
    "BF16": "<u2",
    "I64": "<i8",
}


def save_tensors(path, tensors):
    """Write the NumPy arrays in `tensors` as a safetensors file, and return `path`."""
    header, offset = {}, 0
    for name, values in tensors.items():
        dtype = next(key for key, code in SAFETENSORS_DTYPES.items() if np.dtype(code) == values.dtype)
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": [offset, offset + values.nbytes]}
        offset += values.nbytes
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + b"".join(values.tobytes() for values in tensors.values()))
    return path


def load_tensors(path):
    """Return the tensors of a safetensors file as NumPy arrays, indexed by name."""
    content = path.read_bytes()
    start = 8 + struct.unpack_from("<Q", content)[0]
    return {
        name: np.frombuffer(
            content[start + entry["data_offsets"][0] : start + entry["data_offsets"][1]],
            SAFETENSORS_DTYPES[entry["dtype"]],
        ).reshape(entry["shape"])
        for name, entry in json.loads(content[8:start]).items()
        if name != "__metadata__"
    }


def load_metadata(path):
    """Return the JSON description in the safetensors metadata of a bundle or rewiring file."""
    content = path.read_bytes()
    metadata = json.loads(content[8 : 8 + struct.unpack_from("<Q", content)[0]])["__metadata__"]
    return json.loads(metadata.get("about") or metadata["manifest"])


def build_small_vit_config(pretrained=None, **args):
    """Return the timm config of a two-block ViT for 16 x 16 images. `args` overrides its model_args."""
    args = {"img_size": [16, 16], "patch_size": 4, "embed_dim": 24, "depth": 2, "num_heads": 3, "mlp_ratio": 2, **args}
    return {
        "architecture": "vit_tiny_patch16_224",
        "num_classes": 11,
        "model_args": args,
        "pretrained_cfg": pretrained or {},
    }


def generate_weights(config, seed=0):
    """Return seeded float32 weights for `config`, indexed by timm's tensor names."""
    args, rng = config["model_args"], np.random.default_rng(seed)
    width, patch_size, hidden = args["embed_dim"], args["patch_size"], int(args["embed_dim"] * args["mlp_ratio"])
    token_count = 1 + (args["img_size"][0] // patch_size) * (args["img_size"][1] // patch_size)
    layers = {"patch_embed.proj": (width, 3, patch_size, patch_size), "head": (config["num_classes"], width)}
    layers["fc_norm" if args.get("global_pool") == "avg" else "norm"] = (width,)
    for block in range(args["depth"]):
        parts = {"norm1": (width,), "attn.qkv": (3 * width, width), "attn.proj": (width, width), "norm2": (width,)}
        parts |= {"mlp.fc1": (hidden, width), "mlp.fc2": (width, hidden)}
        layers |= {f"blocks.{block}.{part}": shape for part, shape in parts.items()}
    weights = {"cls_token": rng.normal(size=(1, 1, width)), "pos_embed": rng.normal(size=(1, token_count, width))}
    for name, shape in layers.items():
        weights[f"{name}.weight"] = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        if args.get("qkv_bias", True) or not name.endswith("qkv"):
            weights[f"{name}.bias"] = rng.normal(size=shape[0]) / 3
    return {name: values.astype("f4") for name, values in weights.items()}


def write_model(directory, config, weights=None):
    directory.mkdir(exist_ok=True)
    (directory / "config.json").write_text(json.dumps(config))
    save_tensors(directory / "model.safetensors", weights or generate_weights(config))
    return directory


def compute_logits(config, weights, images, product_overrides=None):
    """Return the ViT's logits for `images`, computed in float64.

    `product_overrides` maps a layer's name to a function (input, matrix) that replaces its matrix product.
    """
    args, parameters = config["model_args"], {name: values.astype("f8") for name, values in weights.items()}

    def apply_linear(name, x):
        matrix = parameters[f"{name}.weight"]
        product = (product_overrides or {}).get(name, lambda x, matrix: x @ matrix.T)
        return product(x, matrix.reshape(len(matrix), -1)) + parameters.get(f"{name}.bias", 0)

    def apply_layer_norm(name, x):
        normalized = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return normalized * parameters[f"{name}.weight"] + parameters[f"{name}.bias"]

    image_count, patch_size, head_count = len(images), args["patch_size"], args["num_heads"]
    patch_rows, patch_columns = images.shape[2] // patch_size, images.shape[3] // patch_size
    x = images[:, :, : patch_rows * patch_size, : patch_columns * patch_size].reshape(
        image_count, 3, patch_rows, patch_size, patch_columns, patch_size
    )
    x = apply_linear(
        "patch_embed.proj", x.transpose(0, 2, 4, 1, 3, 5).reshape(image_count, patch_rows * patch_columns, -1)
    )
    x = np.concatenate([parameters["cls_token"].repeat(image_count, 0), x], 1) + parameters["pos_embed"]
    for block in (f"blocks.{i}" for i in range(args["depth"])):
        qkv = apply_linear(f"{block}.attn.qkv", apply_layer_norm(f"{block}.norm1", x))
        q, k, v = qkv.reshape(image_count, x.shape[1], 3, head_count, -1).transpose(2, 0, 3, 1, 4)
        attended = special.softmax(q @ k.swapaxes(-1, -2) / np.sqrt(q.shape[-1]), -1) @ v
        x = x + apply_linear(f"{block}.attn.proj", attended.swapaxes(1, 2).reshape(x.shape))
        hidden = apply_linear(f"{block}.mlp.fc1", apply_layer_norm(f"{block}.norm2", x))
        x = x + apply_linear(f"{block}.mlp.fc2", hidden * special.ndtr(hidden))
    pooled = (
        apply_layer_norm("fc_norm", x[:, 1:].mean(1))
        if args.get("global_pool") == "avg"
        else apply_layer_norm("norm", x[:, 0])
    )
    return apply_linear("head", pooled)


def run_inference(programs, model, directory, *options, images=None):
    """Run `beamrig-dut infer --output` with its files in `directory`, and return the tensors that it saves."""
    if images is not None:
        options = (*options, "--input", save_tensors(directory / "input.safetensors", {"input": np.asarray(images)}))
    programs.check_output(
        "beamrig-dut", "infer", "--model", model, "--output", directory / "output.safetensors", *options
    )
    return load_tensors(directory / "output.safetensors")
