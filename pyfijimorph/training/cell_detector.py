"""Fine-tuning a copy of the nuclei network to detect and classify cells. Requires PyTorch."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.nuclei.architecture import HEAD
from pyfijimorph.segment.nuclei.training import UNet, train_unet
from pyfijimorph.training.cell_crops import PointImage, generate_batches

_LEARNING_RATE = 0.008
_CLASS_KERNEL_SCALE = 0.3
_FIRST_LAYER = "enter0"
_DISTANCE_CHANNELS = np.s_[4:8]  # the 2×2 block of the nuclei network's second map


def create_detector(nuclei_arrays: Mapping[str, Array], plane_count: int, class_count: int) -> UNet:
    """Return the nuclei network with `plane_count` inputs, and a heat map and class logits.

    The heat map starts as the network's distance map, which also peaks at the centres.
    """
    arrays = dict(nuclei_arrays)
    kernels = arrays[f"{HEAD}.weight"][_DISTANCE_CHANNELS]
    # Class kernels of zero would pass no gradient to the hidden layers at first.
    shape = (class_count, *kernels.shape[1:])
    class_kernels = np.random.default_rng(0).normal(0, _CLASS_KERNEL_SCALE * kernels.std(), shape)
    arrays[f"{HEAD}.weight"] = np.vstack([kernels, class_kernels.repeat(4, 0)], dtype=np.float32)
    biases = arrays[f"{HEAD}.bias"][_DISTANCE_CHANNELS]
    arrays[f"{HEAD}.bias"] = np.pad(biases, (0, 4 * class_count))
    name = f"{_FIRST_LAYER}.weight"
    arrays[name] = np.pad(arrays[name], ((0, 0), (0, plane_count - 3), (0, 0), (0, 0)))
    return UNet.from_arrays(arrays)


def train_detector(
    detector: UNet, images: Sequence[PointImage], step_count: int, seed: int
) -> Iterator[object]:
    """Train `detector` in place on `images`, and yield after each of `step_count` steps."""
    batches = generate_batches(images, seed)
    return train_unet(detector, batches, step_count, _LEARNING_RATE, compute_detection_loss)


def compute_detection_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """Return the heat map's cross-entropy plus that of the classes, inside the annotated area.

    Args:
        maps: (N, 1 + classes, H, W) logits.
        targets: (N, 3, H, W), from `generate_batches`.
    """
    heat_map, class_indices, mask = targets.unbind(1)
    heat_loss = functional.binary_cross_entropy_with_logits(maps[:, 0], heat_map, reduction="none")
    class_loss = functional.cross_entropy(maps[:, 1:], class_indices.long(), reduction="none")
    return (mask * (heat_loss + heat_map * class_loss)).mean()
