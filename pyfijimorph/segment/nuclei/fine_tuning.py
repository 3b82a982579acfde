"""Training batches for fine-tuning the network on a user's annotations."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.nuclei import augmentation
from pyfijimorph.segment.nuclei.targets import compute_target_maps
from pyfijimorph.segment.objects import label_objects

LEARNING_RATE = 0.004
_CROP_SIZE = 128
_BATCH_SIZE = 8


class TrainingImage(NamedTuple):
    """An annotated image.

    Attributes:
        rgb: (H, W, 3) uint8, from `prepare_network_input`.
        labels: (H, W) integer labels of its nuclei.
        zoom: The factor by which it is rescaled for the network.
    """

    rgb: Array
    labels: Array
    zoom: float

    def crop_to_mask(self, mask: Array) -> "TrainingImage":
        """Crop to the bounding box of the (H, W) bool `mask`, and fill the rest as background."""
        box = scipy.ndimage.find_objects(mask.astype(int))[0]
        rgb = self.rgb[box].copy()
        mask = mask[box]
        labels = label_objects(self.labels[box] * mask)
        background = mask & (labels == 0)
        if background.any():
            rgb[~mask] = np.median(rgb[background], axis=0)
        return TrainingImage(rgb, labels, self.zoom)


def generate_batches(images: Sequence[TrainingImage], seed: int) -> Iterator[tuple[Array, Array]]:
    """Yield random batches without end.

    The augmentation is mild, because the network is to specialise in the stain of `images`.

    Yields:
        (N, size, size, 3) uint8 crops, and their (N, 4, size, size) float32 target maps.
    """
    rng = np.random.default_rng(seed)
    weights = np.sqrt([image.labels.max() + 1 for image in images])
    while True:
        crops = []
        targets = []
        for index in rng.choice(len(images), _BATCH_SIZE, p=weights / weights.sum()):
            rgb, labels, zoom = images[index]
            zoom *= 2 ** rng.triangular(-0.4, 0, 0.4)
            rgb, labels = augmentation.sample_random_crop(rgb, labels, _CROP_SIZE, zoom, rng)
            gamma = 2 ** (rng.normal(0, 0.2) + rng.normal(0, 0.05, 3))
            crops.append(augmentation.augment_camera((rgb / 255) ** gamma, rng))
            targets.append(compute_target_maps(labels))
        yield np.array(crops), np.array(targets)
