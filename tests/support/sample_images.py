"""Real photographs for tests and benchmarks."""

import shutil
from pathlib import Path

import skimage
import sklearn


def copy_sample_images(directory):
    """Copy JPEG and PNG photographs from scikit-image and scikit-learn to `directory`, and return the sorted paths."""
    names = ("astronaut.png", "camera.png", "chelsea.png", "coffee.png", "motorcycle_left.png", "rocket.jpg")
    sources = [Path(skimage.__file__).parent / "data" / name for name in names]
    sources += [Path(sklearn.__file__).parent / "datasets/images" / name for name in ("china.jpg", "flower.jpg")]
    return sorted(Path(shutil.copy(source, directory)) for source in sources)
