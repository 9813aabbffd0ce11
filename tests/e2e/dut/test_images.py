"""Image decoding and preprocessing, compared byte for byte with Pillow."""

import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from tests.support import models
from tests.support.programs import DEMO_MODEL_OPTIONS, SANITIZED


def generate_image(width=61, height=47, mode="RGB"):
    coarse = np.random.default_rng(width).integers(0, 256, (height // 3 + 1, width // 3 + 1, 4), "u1")
    image = Image.frombytes("CMYK" if mode == "CMYK" else "RGBA", coarse.shape[1::-1], coarse.tobytes())
    image = image.resize((width, height), Image.NEAREST)
    return image.convert("RGB").convert(mode) if mode in ("P", "1") else image.convert(mode)


def get_preprocessed_pixels(tmp_path, config, preprocessor, *images):
    """Return the model's input for `images`, converted back to 8-bit pixel values."""
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(preprocessor))
    values = models.run_inference(SANITIZED, tmp_path, tmp_path, "--random-weights", *images)["input"]
    return np.rint((values.transpose(0, 2, 3, 1) * 0.5 + 0.5) * 255)


def build_transformers_config(height, width):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    return {"model_type": "vit", "image_size": [height, width], "patch_size": 8, **sizes}


IMAGE_FORMATS = {
    "rgb.jpg": ("RGB", {}),
    "progressive.JPEG": ("RGB", {"progressive": True, "subsampling": 0}),
    "grey.jpg": ("L", {}),
    "cmyk.jpg": ("CMYK", {}),
    "rgb.png": ("RGB", {}),
    "grey.png": ("L", {}),
    "one-bit.png": ("1", {}),
    "grey-alpha.png": ("LA", {}),
    "alpha.png": ("RGBA", {}),
    "palette.png": ("P", {}),
    "palette-alpha.png": ("P", {"transparency": 15}),
}


@pytest.mark.parametrize("name", IMAGE_FORMATS)
def test_decoded_image_matches_pillow(tmp_path, name):
    mode, options = IMAGE_FORMATS[name]
    generate_image(mode=mode).save(tmp_path / name, **options)
    actual = get_preprocessed_pixels(
        tmp_path, build_transformers_config(47, 61), {"do_resize": False}, tmp_path / name
    )[0]
    np.testing.assert_array_equal(actual, Image.open(tmp_path / name).convert("RGB"))


def test_sixteen_bit_grey_png_is_reduced_to_high_byte(tmp_path):
    grey = np.asarray(generate_image(mode="L"))
    Image.fromarray(grey.astype("<u2") * 257).save(tmp_path / "deep.png")
    actual = get_preprocessed_pixels(
        tmp_path, build_transformers_config(47, 61), {"do_resize": False}, tmp_path / "deep.png"
    )[0]
    np.testing.assert_array_equal(actual[..., 1], grey)


SIZES = [(1, 1), (7, 300), (40, 24), (333, 211), (97, 98)]


@pytest.fixture
def image_directory(tmp_path):
    (tmp_path / "images/deeper").mkdir(parents=True)
    (tmp_path / "images/notes.txt").write_text("not an image")
    (tmp_path / "images/._0.png").write_text("AppleDouble metadata")
    for index, size in enumerate(SIZES):
        generate_image(*size).save(tmp_path / f"images/{'deeper/' * (index > 2)}{index}.png")
    return tmp_path / "images"


@pytest.mark.parametrize("resample", [Image.BILINEAR, Image.BICUBIC])
def test_resize_to_fixed_size_matches_pillow(tmp_path, image_directory, resample):
    preprocessor = {"size": {"height": 24, "width": 40}, "resample": int(resample)}
    actual = get_preprocessed_pixels(tmp_path, build_transformers_config(24, 40), preprocessor, image_directory)
    np.testing.assert_array_equal(
        actual, [np.asarray(generate_image(*size).resize((40, 24), resample)) for size in SIZES]
    )


def test_short_side_resize_and_center_crop_match_pillow(tmp_path, image_directory):
    config = models.build_small_vit_config({"crop_pct": 0.75, "interpolation": "bicubic"})
    for actual, size in zip(get_preprocessed_pixels(tmp_path, config, {}, image_directory), SIZES, strict=True):
        scaled = [21 * side // min(size) for side in size]
        left, top = (round((side - 16) / 2) for side in scaled)
        np.testing.assert_array_equal(
            actual, generate_image(*size).resize(scaled, Image.BICUBIC).crop((left, top, left + 16, top + 16))
        )


def get_infer_error(path):
    error = SANITIZED.run_expecting_error("beamrig-dut", "infer", *DEMO_MODEL_OPTIONS, path)
    assert str(path) in error
    return error


@pytest.mark.parametrize("name", ["cut.jpg", "cut.png"])
@pytest.mark.parametrize("fraction", [0.02, 0.7])
def test_truncated_image_is_rejected(tmp_path, name, fraction):
    generate_image(200, 200).save(tmp_path / name)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    assert "cannot decode" in get_infer_error(tmp_path / name)


def test_missing_and_unsupported_image_files_are_rejected(tmp_path):
    assert "holds no .jpg" in get_infer_error(tmp_path)
    assert "No such file" in get_infer_error(tmp_path / "missing.jpg")
    generate_image().save(tmp_path / "really-a.jpg", "GIF")
    assert "not a JPEG or PNG" in get_infer_error(tmp_path / "really-a.jpg")


def test_oversized_image_is_rejected_from_its_header(tmp_path):
    generate_image().save(tmp_path / "oversized.png")
    content = (tmp_path / "oversized.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 60000, 60000) + content[24:29]
    (tmp_path / "oversized.png").write_bytes(
        content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]
    )
    assert "over the limit" in get_infer_error(tmp_path / "oversized.png")
