"""Batched simulation of other laboratories' stains and cameras, on a PyTorch device.

Each `render_*` function takes `Crops` and returns (N, 3, H, W) transmittance, from 0 to about 1.
"""

import math

import torch
from crop_sampler import LABEL_COUNT, Crops
from torch import Tensor
from torch.nn import functional

# Optical densities in red, green and blue (Ruifrok and Johnston, 2001).
HAEMATOXYLIN = (0.65, 0.70, 0.29)
EOSIN = (0.07, 0.99, 0.11)
DAB = (0.27, 0.57, 0.78)

HE_DENSITY_RANGE = (-1.9, 1.7)  # log2 of the mean optical density of nuclei
MORPHOLOGY_PROBABILITY = 0.35  # of each change to chromatin or cytoplasm in H&E
UNCHANGED_PROBABILITY = 0.15  # that an H&E crop keeps its own stain


class RandomSource:
    """Random tensors that broadcast against a batch of (N, channels, H, W) images."""

    def __init__(self, batch: Tensor) -> None:
        self._count = len(batch)
        self._size = batch.shape[2:]
        self._device = batch.device

    def uniform(self, low: float = 0, high: float = 1, channels: int = 1) -> Tensor:
        return torch.empty(self._count, channels, 1, 1, device=self._device).uniform_(low, high)

    def log_uniform(self, low: float, high: float) -> Tensor:
        return self.uniform(math.log(low), math.log(high)).exp()

    def log_triangular(self, low: float, high: float) -> Tensor:
        """Powers of two whose exponents are triangular between `low` and `high`."""
        return 2 ** self.uniform(low, high, 2).mean(1, keepdim=True)

    def log_normal(self, std: float, channels: int = 1) -> Tensor:
        """Powers of two whose exponents are normal."""
        return 2 ** (std * torch.randn(self._count, channels, 1, 1, device=self._device))

    def bernoulli(self, probability: float) -> Tensor:
        return (self.uniform() < probability).float()

    def uniform_by_label(self, labels: Tensor) -> Tensor:
        """An image with one uniform value for each label."""
        values = torch.rand(self._count, LABEL_COUNT, device=self._device)
        return values.gather(1, labels.flatten(1)).view_as(labels)

    def smooth_noise(self, wavelength: float) -> Tensor:
        """Noise of about zero mean and unit variance, with features of `wavelength` px."""
        shape = [int(length / wavelength) + 2 for length in self._size]
        coarse = torch.randn(self._count, 1, *shape, device=self._device)
        return 1.5 * functional.interpolate(coarse, self._size, mode="bilinear")

    def granular_noise(self) -> Tensor:
        """`smooth_noise` with a random mixture of chromatin-sized wavelengths."""
        weight = self.uniform()
        return weight.sqrt() * self.smooth_noise(2.3) + (1 - weight).sqrt() * self.smooth_noise(5.3)

    def colour(self, rgb: tuple[float, float, float], std: float) -> Tensor:
        channels = self.log_normal(std, 3).unbind(1)
        return torch.stack([value * gain for value, gain in zip(rgb, channels, strict=True)], 1)


def render_he(crops: Crops) -> Tensor:
    """H&E from faded to overstained, with dense or vesicular nuclei and basophilic cytoplasm."""
    rng = RandomSource(crops.density)
    red, green, blue = crops.density.split(1, 1)
    # Red and green determine both concentrations; the rest of blue is kept as a residual.
    determinant = HAEMATOXYLIN[0] * EOSIN[1] - HAEMATOXYLIN[1] * EOSIN[0]
    haematoxylin = (EOSIN[1] * red - EOSIN[0] * green) / determinant
    eosin = (HAEMATOXYLIN[0] * green - HAEMATOXYLIN[1] * red) / determinant
    residual = blue - HAEMATOXYLIN[2] * haematoxylin - EOSIN[2] * eosin

    def sample_amount(maximum: float) -> Tensor:
        return rng.bernoulli(MORPHOLOGY_PROBABILITY) * rng.uniform(0, maximum)

    mask, depth = crops.targets[:, :2].split(1, 1)
    edge_sigma = rng.uniform(0.7, 1.8)
    gain = (rng.uniform_by_label(crops.labels) - 0.4) * sample_amount(1.2) * mask
    clearing = rng.uniform_by_label(crops.labels).sqrt() * sample_amount(0.8)
    clearing = clearing * (2.5 * depth - 0.6).clamp(0, 1)
    haematoxylin = haematoxylin * _blur((1 + gain) * (1 - clearing), edge_sigma)
    chromatin = (0.3 + rng.uniform_by_label(crops.labels)) * sample_amount(1.3) * mask
    chromatin = _blur(chromatin, edge_sigma) * (1 + rng.uniform(0, 0.4) * rng.granular_noise())
    cytoplasm = (3 * _blur_coarsely(mask, rng.uniform(4, 10))).clamp(max=1) * sample_amount(1.2)
    cytoplasm = cytoplasm * (2.5 * green).clamp(0, 1) * (1 + 0.15 * rng.granular_noise())
    haematoxylin = haematoxylin + chromatin + cytoplasm

    haematoxylin_colour = rng.colour(HAEMATOXYLIN, 0.2)
    haematoxylin_colour = haematoxylin_colour.lerp(
        rng.colour((0.52, 0.72, 0.45), 0.1), rng.uniform()
    )
    eosin_colour = rng.colour(EOSIN, 0.2).lerp(rng.colour((0.2, 0.9, 0.4), 0.3), rng.uniform())
    eosin_colour = eosin_colour.lerp(haematoxylin_colour, rng.bernoulli(0.4) * rng.uniform(0, 0.7))
    eosin = eosin * rng.log_triangular(-1.5, 1.5) + sample_amount(0.6) * (2 * green).clamp(0, 1)
    density = haematoxylin * haematoxylin_colour + eosin * eosin_colour
    density[:, 2:] += residual * rng.uniform(0, 1.2)
    density = density.clamp(min=0) ** rng.log_normal(0.25)
    density = density / _average_in_nuclei(density.mean(1, keepdim=True), mask)
    density = density * rng.log_triangular(*HE_DENSITY_RANGE)
    original = crops.density * crops.nuclear_density * rng.log_normal(0.2)
    return (-density.lerp(original, rng.bernoulli(UNCHANGED_PROBABILITY))).exp()


def render_dab(crops: Crops) -> Tensor:
    """A pale to dark counterstain, with faint to opaque DAB in nuclei, cytoplasm or membranes."""
    rng = RandomSource(crops.density)
    mask, depth = crops.targets[:, :2].split(1, 1)
    edge_sigma = rng.uniform(0.6, 1.8)
    soft_mask = _blur(mask, edge_sigma)
    # Eosin hardly absorbs red light, so red shows the haematoxylin and its texture.
    red, green, _ = crops.density.clamp(min=0).split(1, 1)
    texture = (red / _average_in_nuclei(red, mask)).clamp(max=2.5) ** rng.uniform(0.7, 1.4)
    tissue = green / (green.mean((2, 3), keepdim=True) + 0.1)

    counterstain = texture * (soft_mask + (1 - soft_mask) * rng.uniform(0.15, 1.2).clamp(max=1))
    counterstain = counterstain.lerp(soft_mask, rng.bernoulli(0.5) * rng.uniform(0, 0.6))
    gain = 2 ** ((rng.uniform_by_label(crops.labels) - 0.55) * rng.uniform(0, 2) * mask)
    clearing = rng.uniform_by_label(crops.labels) * rng.bernoulli(0.5) * rng.uniform(0, 0.8)
    clearing = clearing * (2.5 * depth - 0.5).clamp(0, 1)
    counterstain = counterstain * _blur(gain * (1 - clearing), edge_sigma)
    counterstain = counterstain + tissue * rng.uniform(0, 0.5) ** 2
    counterstain = counterstain * (1 + rng.uniform(0, 0.15) * rng.granular_noise())
    counterstain_strength = rng.log_triangular(-2.8, 0.9)

    is_nuclear = rng.bernoulli(0.75)
    is_positive = (rng.uniform_by_label(crops.labels) < rng.uniform(-0.05, 1)) * mask * is_nuclear
    amount = rng.log_triangular(-0.7, 4) * 2 ** (
        -rng.uniform(1, 5) * rng.uniform_by_label(crops.labels) ** 1.5
    )
    granularity = _blur(rng.uniform_by_label(crops.labels), edge_sigma) * rng.uniform(0, 0.9)
    pattern = texture.lerp(soft_mask, rng.uniform(0, 0.9))
    pattern = pattern * (granularity * rng.granular_noise()).exp()
    positive_amount = amount * is_positive
    # Squaring the blurred mask keeps the visible edge of an opaque nucleus on its outline.
    dab = _blur(positive_amount, edge_sigma) * soft_mask**2 * pattern
    diffusion = _blur_coarsely(positive_amount.clamp(max=4), rng.uniform(2, 6))
    diffusion = diffusion * (0.5 * rng.smooth_noise(6)).exp() * rng.uniform(0, 0.6) ** 2
    smudge = (rng.smooth_noise(64) - 0.5).clamp(min=0) * rng.bernoulli(0.2) * rng.uniform(0, 0.4)
    dab = dab + diffusion + smudge + tissue * rng.uniform(0, 0.4) ** 2
    dab = dab + (1 - is_nuclear) * _simulate_extranuclear_dab(crops, tissue, soft_mask, rng)
    counterstain = counterstain * (1 - rng.uniform(0, 0.9) * _blur(is_positive, edge_sigma))
    counterstain_strength = counterstain_strength.maximum(0.4 * (1 - is_nuclear))

    blue = rng.colour((0.80, 0.52, 0.16), 0.1).lerp(
        rng.colour((0.62, 0.62, 0.42), 0.1), rng.uniform()
    )
    brown = rng.colour((0.22, 0.55, 0.90), 0.1).lerp(
        rng.colour((0.45, 0.60, 0.70), 0.1), rng.uniform()
    )
    return (-(counterstain * counterstain_strength * blue + dab * brown).clamp(min=0)).exp()


def render_fluorescence(crops: Crops) -> Tensor:
    """Inverted fluorescence, with brighter and dimmer nuclei, haze and uneven illumination."""
    rng = RandomSource(crops.density)
    intensity = (crops.density[:, :1] * crops.nuclear_density).clamp(min=0)
    exponent = (rng.uniform_by_label(crops.labels) - 0.5) * 1.5 * crops.targets[:, :1]
    intensity = intensity * _blur(2 ** (exponent * rng.bernoulli(0.3)), rng.uniform(1.5, 2))
    intensity = intensity ** rng.log_normal(0.25) * rng.log_triangular(-1.3, 1)
    is_uneven = rng.bernoulli(0.4)
    intensity = intensity * (1 + 0.25 * is_uneven * rng.smooth_noise(96))
    haze = (0.5 + 0.25 * rng.smooth_noise(96)) * rng.uniform(0, 0.35) * is_uneven
    return (1 - intensity - haze - rng.uniform(0, 0.3) ** 2).expand(-1, 3, -1, -1)


def simulate_microscope(transmittance: Tensor) -> Tensor:
    """Apply a random lamp colour, flare, black level and colour saturation."""
    rng = RandomSource(transmittance)
    flare = rng.uniform(-0.04, 0.18) * rng.bernoulli(0.7) * rng.log_normal(0.35, 3)
    lamp = rng.log_normal(0.05, 3) * (1.03 - 0.4 * rng.uniform() ** 2.5)
    light = (flare + (1 - flare) * transmittance) * lamp
    saturation = rng.log_normal(0.3) * rng.bernoulli(0.97)
    return light.mean(1, keepdim=True).lerp(light, saturation)


def simulate_camera(light: Tensor, *, is_grey: bool) -> Tensor:
    """Apply random focus, sharpening, noise and compression; return (N, H, W, 3) uint8."""
    rng = RandomSource(light)
    if is_grey:
        light = light[:, :1]
    defocus = rng.bernoulli(0.5) * rng.uniform(-1.2, 1.6).clamp(max=1)
    light = light.lerp(_blur(light, rng.uniform(0.6, 1.8)), defocus)
    noise = torch.randn_like(light).lerp(rng.smooth_noise(1.5), rng.uniform())
    light = (light + noise * rng.bernoulli(0.5) * rng.uniform(0, 0.03)).clamp(0, 1)
    light = light.lerp(_quantise_blocks(light, rng.log_uniform(0.008, 0.05)), rng.bernoulli(0.25))
    rgb = (light * 255).round().clamp(0, 255).byte()
    return rgb.expand(-1, 3, -1, -1).permute(0, 2, 3, 1)


def _simulate_extranuclear_dab(
    crops: Crops, tissue: Tensor, soft_mask: Tensor, rng: RandomSource
) -> Tensor:
    """DAB in cytoplasm and membranes, as of HER2 or a keratin: often darker than the nuclei."""
    # Cells are the nuclei dilated at half resolution, by 2 px in each iteration.
    cells = crops.labels[..., ::2, ::2].float()
    radius = rng.uniform(1, 6) + rng.smooth_noise(24)[..., ::2, ::2]
    for iteration in range(7):
        dilated = functional.max_pool2d(cells, 3, 1, 1)
        cells = torch.where((cells == 0) & (radius > iteration), dilated, cells)
    membranes = (functional.max_pool2d(cells, 3, 1, 1) != cells).float()
    cells, membranes = functional.interpolate(
        torch.cat([cells, membranes], 1), scale_factor=2.0
    ).split(1, 1)
    is_positive = (rng.uniform_by_label(cells.long()) < rng.uniform(0, 1.2)) & (cells > 0)
    amount = is_positive * (0.3 + 0.7 * rng.uniform_by_label(cells.long()))
    sheets = (1.5 * rng.smooth_noise(48) + rng.uniform(-2.5, 1.5)).clamp(0, 1)
    coverage = _blur(amount, rng.uniform(1.5, 2)).maximum(sheets)
    strength = rng.uniform(0.2, 1.5) + _blur(membranes, rng.uniform(1, 2)) * rng.uniform(0, 2.5)
    grain = tissue.clamp(min=0.05) ** rng.uniform(0.3, 1) * (0.2 * rng.granular_noise()).exp()
    return coverage * strength * grain * (1 - rng.uniform(0.65, 1) * soft_mask)


def _average_in_nuclei(plane: Tensor, mask: Tensor) -> Tensor:
    """The mean of `plane` under `mask`; it tends to 1 in a crop without nuclei."""
    prior_area = 50
    total = (plane * mask).sum((2, 3), keepdim=True) + prior_area
    return total / (mask.sum((2, 3), keepdim=True) + prior_area)


def _blur(images: Tensor, sigma: Tensor) -> Tensor:
    """Gaussian filter with one `sigma` of up to 2.5 px for each image."""
    radius = 4
    distances = torch.arange(-radius, radius + 1, device=images.device)
    kernels = (-0.5 * (distances / sigma) ** 2).softmax(-1).repeat_interleave(images.shape[1], 0)
    planes = functional.pad(images, [radius] * 4, "replicate").flatten(0, 1)[None]
    for kernel in (kernels, kernels.mT):
        planes = functional.conv2d(planes, kernel, groups=len(kernels))
    return planes.reshape(images.shape)


def _blur_coarsely(images: Tensor, sigma: Tensor) -> Tensor:
    """Approximate Gaussian filter with one `sigma` of up to 10 px for each image."""
    coarse = _blur(functional.avg_pool2d(images, 4), sigma / 4)
    return functional.interpolate(coarse, scale_factor=4.0, mode="bilinear")


def _quantise_blocks(light: Tensor, step: Tensor) -> Tensor:
    """Imitate JPEG: halve the chroma's resolution, and quantise the luma's 8×8 block DCT."""
    luma = light.mean(1, keepdim=True)
    chroma = functional.avg_pool2d(light - luma, 2)
    chroma = functional.interpolate(chroma, scale_factor=2.0, mode="bilinear")
    indices = torch.arange(8, device=light.device)
    basis = torch.cos(math.pi / 8 * indices[:, None] * (indices + 0.5))
    basis = functional.normalize(basis)
    basis = torch.kron(basis, basis)
    steps = step[:, 0] * (1 + 0.6 * (indices[:, None] + indices)).view(64, 1)
    coefficients = basis @ functional.pixel_unshuffle(luma - 0.5, 8).flatten(2)
    blocks = basis.T @ ((coefficients / steps).round() * steps)
    blocks = blocks.unflatten(2, (light.shape[2] // 8, -1))
    return functional.pixel_shuffle(blocks, 8) + 0.5 + chroma
