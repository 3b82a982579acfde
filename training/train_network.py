"""Train the nuclei network, on a GPU if there is one. Requires the cnn extra.

The bundled weights continue from those of format 2:

python training/train_network.py DATA OUTPUT.npz --initial pyfijimorph/models/nuclei-network-2.npz

Without --initial, training starts from random weights and needs at least 20,000 steps.
"""

import argparse
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from crop_sampler import Crops, CropSampler
from instance_datasets import FLUORESCENCE, LabelledImage, load_labelled_images
from stain_simulation import (
    RandomSource,
    render_dab,
    render_fluorescence,
    render_he,
    simulate_camera,
    simulate_microscope,
)
from torch import Tensor

from pyfijimorph.segment.nuclei.preprocessing import prepare_network_input
from pyfijimorph.segment.nuclei.training import UNet, train_unet
from pyfijimorph.segment.nuclei.weights import NetworkWeights

# Input channels, output channels and kernel size. Most weights are at the coarse levels, where
# they cost the least time.
LAYER_SHAPES = {
    "enter0": (3, 16, 4), "down0": (16, 16, 3),
    "enter1": (16, 32, 3), "down1": (32, 32, 3),
    "enter2": (32, 64, 3), "down2a": (64, 64, 3), "down2b": (64, 64, 3),
    "enter3": (64, 96, 3), "down3a": (96, 96, 3), "down3b": (96, 96, 3),
    "leave3": (96, 64, 1), "up3": (64, 64, 3),
    "leave2": (64, 32, 1), "up2a": (32, 32, 3), "up2b": (32, 32, 3),
    "leave1": (32, 16, 1), "up1": (16, 16, 3),
    "head": (16, 16, 3),
}  # fmt: skip
CREDIT = (
    "Trained on TNBC (Naylor, Walter, Laé and Reyal; CC BY 4.0), CoNSeP's training split (Graham "
    "et al., 2019; Apache-2.0) and the 2018 Data Science Bowl (Caicedo et al., 2019; CC0). These "
    "terms are as third parties state them."
)
# The sampling weight of each data set within its modality.
SOURCE_WEIGHTS = {"consep": 0.45, "tnbc": 0.42, "dsb": 0.13, FLUORESCENCE: 1}
CROP_SIZE = 128
LEARNING_RATE = 0.012
FINE_TUNING_LEARNING_RATE = 0.004
BATCHES_PER_CHUNK = 4  # augmented together, since a GPU is more efficient on large tensors
EMPTY_FIELD_PROBABILITY = 0.01
# The result is this mixture of the fine-tuned and the initial weights, which keeps the accuracy on
# the original stains (Wortsman et al., 2022).
FINE_TUNED_FRACTION = 0.6
MIN_PEAK_DISTANCE = 0.3  # stored with the weights; chosen on the validation data


class Domain(NamedTuple):
    """One kind of training crop."""

    fraction: float  # of all crops
    from_fluorescence: bool
    render: Callable[[Crops], Tensor]
    zoom_range: tuple[float, float]  # log2
    paste_fraction: float


DOMAINS = [
    Domain(0.46, False, render_he, (-1.0, 1.2), 0.3),
    Domain(0.28, False, render_dab, (-0.8, 1.6), 0.45),
    Domain(0.06, True, render_dab, (-0.8, 1.6), 0.9),
    Domain(0.20, True, render_fluorescence, (-0.9, 0.8), 0.15),
]


def create_sampler(
    images: Sequence[LabelledImage], device: torch.device, is_fluorescence: bool
) -> CropSampler:
    """Create the sampler of one modality. An image's weight is the root of its nucleus count."""
    images = [image for image in images if (image.source == FLUORESCENCE) == is_fluorescence]
    weights = np.sqrt([np.count_nonzero(np.unique(image.labels)) for image in images])
    sources = np.array([image.source for image in images])
    for source in np.unique(sources):
        weights[sources == source] *= SOURCE_WEIGHTS[source] / weights[sources == source].sum()
    pairs = [(prepare_network_input(image.pixels).rgb, image.labels) for image in images]
    return CropSampler(pairs, weights, device, is_fluorescence=is_fluorescence)


def generate_batches(
    images: Sequence[LabelledImage], batch_size: int, device: torch.device
) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield shuffled batches of augmented crops and their target maps, without end."""
    samplers = {modality: create_sampler(images, device, modality) for modality in (False, True)}
    chunk_size = batch_size * BATCHES_PER_CHUNK
    while True:
        inputs = []
        targets = []
        for domain in DOMAINS:
            count = int(np.ceil(domain.fraction * chunk_size))
            sampler = samplers[domain.from_fluorescence]
            crops = sampler.sample(count, CROP_SIZE, domain.zoom_range, domain.paste_fraction)
            has_specimen = RandomSource(crops.density).bernoulli(1 - EMPTY_FIELD_PROBABILITY)
            light = 1 - (1 - domain.render(crops)) * has_specimen
            is_grey = domain.render is render_fluorescence
            if not is_grey:
                light = simulate_microscope(light)
            inputs.append(simulate_camera(light, is_grey=is_grey))
            targets.append(crops.targets * has_specimen)
        chunk_inputs = torch.cat(inputs)
        chunk_targets = torch.cat(targets)
        order = torch.randperm(len(chunk_inputs), device=device)[:chunk_size]
        for indices in order.split(batch_size):
            yield chunk_inputs[indices], chunk_targets[indices]


def train_network(
    images: Sequence[LabelledImage],
    step_count: int,
    batch_size: int,
    initial_weights: NetworkWeights | None = None,
) -> NetworkWeights:
    """Train on `images`, from `initial_weights` or from scratch, and print the progress."""
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    torch.manual_seed(1)
    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    if initial_weights:
        unet = UNet.from_arrays(initial_weights.arrays).to(device)
        learning_rate = FINE_TUNING_LEARNING_RATE
    else:
        unet = UNet(LAYER_SHAPES, batch_norm=True).to(device)
        learning_rate = LEARNING_RATE
    batches = generate_batches(images, batch_size, device)
    start_time = time.monotonic()
    losses = []
    for step, loss in enumerate(train_unet(unet, batches, step_count, learning_rate), 1):
        losses.append(loss)
        if step % 250 == 0:
            elapsed = time.monotonic() - start_time
            print(
                f"step {step}, {elapsed:.0f} s: loss {torch.stack(losses).mean():.3f}", flush=True
            )
            losses.clear()
    hashes = [digest for image in images for digest in image.hashes]
    arrays = unet.cpu().export_arrays()
    if initial_weights:
        arrays = {
            name: FINE_TUNED_FRACTION * arrays[name] + (1 - FINE_TUNED_FRACTION) * initial_array
            for name, initial_array in initial_weights.arrays.items()
        }
        hashes = list(dict.fromkeys([*hashes, *initial_weights.trained_on]))
    return NetworkWeights(arrays, hashes, CREDIT, MIN_PEAK_DISTANCE)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory with tnbc/, consep/ and dsb/")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=3500)
    parser.add_argument("--batch-size", type=int, default=12)
    parser.add_argument("--initial", type=Path, help="a network file to continue from")
    parser.add_argument("--trial", action="store_true", help="exclude the validation split")
    parser.add_argument("--exclude", choices=["consep", "tnbc"], help="a data set to hold out")
    arguments = parser.parse_args()
    splits = ["training"] if arguments.trial else ["training", "validation"]
    training_images = [
        image
        for image in load_labelled_images(arguments.data)
        if image.split in splits and image.source != arguments.exclude
    ]
    initial = arguments.initial and NetworkWeights.from_bytes(
        arguments.initial.read_bytes(), arguments.initial.name
    )
    network_weights = train_network(training_images, arguments.steps, arguments.batch_size, initial)
    arguments.output.write_bytes(network_weights.to_bytes())
