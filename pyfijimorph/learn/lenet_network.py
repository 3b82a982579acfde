"""The LeNet-5 network and its training loop. Importing this module imports PyTorch."""

import numpy as np
import torch
from torch import Tensor, nn

from pyfijimorph.core.arrays import Array

# The float32 `[kernel, bias]` of each layer, as stored in classifier.pfm. A kernel has the shape
# (height, width, inputs, outputs) or (inputs, outputs).
Weights = list[list[Array]]
LabelledCrops = tuple[Array, Array]  # (n, 32, 32, 3) standardized pixels and (n,) class codes

# The permutations between the stored axes and PyTorch's, by number of dimensions.
_AXES_FROM_STORED = {4: (3, 2, 0, 1), 2: (1, 0), 1: (0,)}
_AXES_TO_STORED = {4: (2, 3, 1, 0), 2: (1, 0), 1: (0,)}
_BATCH_SIZE = 64
_MIN_STEPS_PER_EPOCH = 10
# Single steps make the outputs noisy, so a moving average of the weights is validated and kept.
_MOVING_AVERAGE_RATE = 0.02
_MAX_EPOCHS_WITHOUT_IMPROVEMENT = 10


class _UnfusedLinear(nn.Linear):
    """A linear layer that adds its bias separately, so stored models predict bit for bit."""

    def forward(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight.T + self.bias


class LeNet5(nn.Module):
    """Two convolutions with max pooling and ReLU, then two hidden layers and a linear output.

    Args:
        weights: The initial parameters. The last layer determines the number of classes.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        # The layers' default initialization must not advance the caller's global generator.
        with torch.random.fork_rng(devices=[]):
            self.convolutions = nn.Sequential(
                nn.Conv2d(3, 6, 5),
                nn.MaxPool2d(2),
                nn.ReLU(),
                nn.Conv2d(6, 16, 5),
                nn.MaxPool2d(2),
                nn.ReLU(),
            )
            self.classifier = nn.Sequential(
                _UnfusedLinear(400, 120),
                nn.ReLU(),
                _UnfusedLinear(120, 84),
                nn.ReLU(),
                _UnfusedLinear(84, len(weights[-1][1])),
            )
        # Assigning views keeps the stored memory layout, on which float32 rounding depends.
        tensors = [torch.tensor(array) for layer in weights for array in layer]
        views = [tensor.permute(_AXES_FROM_STORED[tensor.ndim]) for tensor in tensors]
        self.load_state_dict(dict(zip(self.state_dict(), views, strict=True)), assign=True)

    def forward(self, crops: Tensor) -> Tensor:
        """Map (n, 32, 32, 3) float32 `crops` to (n, classes) logits."""
        feature_maps = self.convolutions(crops.permute(0, 3, 1, 2))
        # The stored weights of the first linear layer expect channels-last order.
        logits: Tensor = self.classifier(feature_maps.permute(0, 2, 3, 1).flatten(1))
        return logits

    @torch.no_grad()
    def predict_proba(self, crops: Array) -> Array:
        """Return (n, classes) float64 probabilities for (n, 32, 32, 3) standardized `crops`."""
        # Pad to whole batches, so that a crop's rounding doesn't depend on the number of crops.
        padded = np.pad(crops, [(0, _BATCH_SIZE - len(crops) % _BATCH_SIZE), *[(0, 0)] * 3])
        probabilities = [
            self(torch.tensor(batch, dtype=torch.float32)).softmax(1).numpy()
            for batch in np.split(padded, len(padded) // _BATCH_SIZE)
        ]
        return np.concatenate(probabilities).astype(float)[: len(crops)]

    def export_weights(self) -> Weights:
        """Return a copy of the parameters in the stored layout."""
        arrays = [
            tensor.permute(_AXES_TO_STORED[tensor.ndim]).numpy().copy()
            for tensor in self.state_dict().values()
        ]
        return [arrays[start : start + 2] for start in range(0, len(arrays), 2)]


def train_network(
    training: LabelledCrops, validation: LabelledCrops, class_count: int, max_epochs: int, seed: int
) -> tuple[Weights, Array]:
    """Train LeNet-5 with Adam on class-balanced batches, with early stopping on `validation`.

    If `validation` is empty, `training` is used in its place.

    Returns:
        The weights of the epoch with the lowest validation loss, and the (epochs, 2) training
        and validation losses.
    """
    rng = np.random.default_rng(seed)
    crops, classes = training
    validation_crops, validation_classes = validation if len(validation[1]) else training
    best_weights = _initialize_weights(class_count, rng)
    network = LeNet5(best_weights)
    averaged_network = LeNet5(best_weights).requires_grad_(False)
    parameter_pairs = list(zip(averaged_network.parameters(), network.parameters(), strict=True))
    optimizer = torch.optim.Adam(network.parameters(), 1e-3, fused=True)
    batch_shape = (max(len(crops) // _BATCH_SIZE, _MIN_STEPS_PER_EPOCH), _BATCH_SIZE)
    history = []
    for epoch in range(max_epochs):
        batch_losses = []
        for batch in rng.choice(len(crops), batch_shape, p=_compute_balanced_weights(classes)):
            logits = network(torch.tensor(_augment_crops(crops[batch], rng), dtype=torch.float32))
            targets = torch.tensor(classes[batch], dtype=torch.long)
            loss = nn.functional.cross_entropy(logits, targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            for average, parameter in parameter_pairs:
                average.lerp_(parameter.detach(), _MOVING_AVERAGE_RATE)
            batch_losses.append(loss.item())
        validation_loss = _compute_loss(averaged_network, validation_crops, validation_classes)
        history.append((np.mean(batch_losses), validation_loss))
        best_epoch = np.argmin([losses[1] for losses in history])
        if best_epoch == epoch:
            best_weights = averaged_network.export_weights()
        elif epoch - best_epoch >= _MAX_EPOCHS_WITHOUT_IMPROVEMENT:
            break
    return best_weights, np.array(history)


def _initialize_weights(class_count: int, rng: np.random.Generator) -> Weights:
    """Draw He-normal kernels and zero biases."""
    shapes = [(5, 5, 3, 6), (5, 5, 6, 16), (400, 120), (120, 84), (84, class_count)]
    return [
        [
            rng.normal(0, np.sqrt(2 / np.prod(shape[:-1])), shape).astype(np.float32),
            np.zeros(shape[-1], np.float32),
        ]
        for shape in shapes
    ]


def _compute_balanced_weights(classes: Array) -> Array:
    """Return (n,) weights that sum to 1 and give every class the same total."""
    weights = 1 / np.bincount(classes)[classes]
    return weights / weights.sum()


def _compute_loss(network: LeNet5, crops: Array, classes: Array) -> float:
    """Return the class-balanced cross-entropy of `network` on `crops`."""
    likelihoods = network.predict_proba(crops)[np.arange(len(crops)), classes]
    return float(-np.log(likelihoods.clip(1e-7)) @ _compute_balanced_weights(classes))


def _augment_crops(crops: Array, rng: np.random.Generator) -> Array:
    """Rotate and flip the batch at random, and jitter the contrast and tint of each crop."""
    rotated = np.rot90(crops, int(rng.integers(4)), (1, 2))
    flipped = rotated[:, :: rng.choice([-1, 1])]
    gain = rng.normal(1, 0.1, (len(crops), 1, 1, 1)).astype(np.float32)
    tint = rng.normal(0, 0.1, (len(crops), 1, 1, 3)).astype(np.float32)
    return flipped * gain + tint
