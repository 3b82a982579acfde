"""Random affine crops of annotated images, with their target maps, sampled on a PyTorch device."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor
from torch.nn import functional

from pyfijimorph.segment.nuclei.targets import compute_target_maps

DIAMETER_RANGE = (9, 64)  # px; limits of an image's median nucleus diameter after zooming
LABEL_COUNT = 4096  # labels in a crop are below this; pasted nuclei use the upper half
MAX_PASTE_OVERLAP = 0.25  # fraction of a nucleus's area


class Crops(NamedTuple):
    """A batch of crops. Every tensor is (N, channels, size, size)."""

    density: Tensor  # RGB optical density, or intensity for fluorescence; about 1 in nuclei
    labels: Tensor  # int64, one channel
    targets: Tensor  # the four maps of `compute_target_maps`
    nuclear_density: Tensor  # (N, 1, 1, 1): the factor that restores the original `density`


class CropSampler:
    """Holds all images of one modality in flat tensors, so that a batch needs no host copy."""

    def __init__(
        self,
        images: Sequence[tuple[np.ndarray, np.ndarray]],
        weights: np.ndarray,
        device: torch.device,
        *,
        is_fluorescence: bool,
    ) -> None:
        """Upload `images`, each an (H, W, 3) uint8 network input and its (H, W) labels."""
        levels = np.arange(256)
        lookup = 1 - levels / 255 if is_fluorescence else -np.log((levels + 1) / 256)
        pixels, label_planes, nuclei, statistics = [], [], [], []
        for rgb, labels in images:
            labels = np.searchsorted(np.union1d(labels, 0), labels)
            depth = np.rint(255 * compute_target_maps(labels)[1]).astype(np.uint8)
            pixels.append(np.dstack([rgb, depth]).reshape(-1, 4))
            label_planes.append(labels.astype(np.int16).ravel())
            nuclei.append(_measure_nuclei(labels))
            background = np.quantile(lookup[rgb[::4, ::4]], 0.02, axis=(0, 1)).clip(max=0.25)
            nuclear_density = (lookup[rgb[labels > 0]] - background).mean()
            diameter = 2 * np.median(nuclei[-1][1:, 2])
            statistics.append([*background, nuclear_density, diameter])

        def upload(array: object, dtype: torch.dtype | None = None) -> Tensor:
            return torch.as_tensor(np.asarray(array), dtype=dtype, device=device)

        self._lookup = upload(lookup, torch.float32)
        self._pixels = upload(np.concatenate(pixels))
        self._labels = upload(np.concatenate(label_planes))
        self._nuclei = upload(np.concatenate(nuclei), torch.float32)
        self._statistics = upload(statistics, torch.float32)
        self._shapes = upload([labels.shape for _, labels in images])
        self._pixel_counts = self._shapes.prod(1)
        self._pixel_starts = self._pixel_counts.cumsum(0) - self._pixel_counts
        self._nucleus_counts = upload([len(table) for table in nuclei])
        self._nucleus_starts = self._nucleus_counts.cumsum(0) - self._nucleus_counts
        self._cumulative_weights = upload(np.cumsum(weights) / np.sum(weights), torch.float32)

    def sample(
        self, count: int, size: int, zoom_range: tuple[float, float], paste_fraction: float
    ) -> Crops:
        """Return `count` crops of `size` px.

        Args:
            count: The number of crops.
            size: Their height and width.
            zoom_range: Limits of the triangular distribution of log2(zoom).
            paste_fraction: The fraction of crops that get more nuclei from the same image.
        """
        uniform = torch.rand(3, count, device=self._pixels.device)
        indices = torch.searchsorted(self._cumulative_weights[:-1], uniform[0])
        diameters = self._statistics[indices, 4]
        low, high = zoom_range
        zooms = 2 ** (low + (high - low) * uniform[1:].mean(0))
        zooms = (diameters * zooms).clamp(*DIAMETER_RANGE) / diameters
        crops = self._extract_crops(indices, zooms, size)
        if paste_count := round(count * paste_fraction):
            donors = self._extract_crops(indices[:paste_count], zooms[:paste_count], size)
            _paste_nuclei(donors, Crops(*(tensor[:paste_count] for tensor in crops)))
        return crops

    def _extract_crops(self, indices: Tensor, zooms: Tensor, size: int) -> Crops:
        """Rotate, mirror, stretch and warp a window near a random nucleus of each image."""
        count = len(indices)
        device = indices.device
        angles = torch.rand(count, device=device) * 2 * math.pi
        rotations = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], 1)
        rotations = rotations.view(count, 2, 2)
        rotations[:, 0] *= torch.randint(2, (count, 1), device=device) * 2 - 1
        stretches = 2 ** (0.12 * torch.randn(count, 2, 1, 1, device=device))
        axis = torch.arange(size, device=device) - size / 2
        grid = torch.stack(torch.meshgrid(axis, axis, indexing="ij"))
        warp = torch.randn(count, 2, size // 32, size // 32, device=device)
        grid = grid + 1.5 * functional.interpolate(warp, (size, size), mode="bilinear")
        scales = stretches / zooms.view(-1, 1, 1, 1)

        starts = self._nucleus_starts[indices]
        anchors = torch.rand(count, device=device) * (self._nucleus_counts[indices] - 1)
        centres = self._nuclei[starts + 1 + anchors.long(), :2]
        centres = centres + torch.randn(count, 2, device=device) * size / 3 / zooms[:, None]
        points = _transform_vectors(rotations, grid * scales) + centres[..., None, None]

        # Points outside the image are reflected into it.
        limits = (self._shapes[indices] - 1)[..., None, None]
        phases = points % (2 * limits) - limits
        points = (limits - phases.abs()).clamp(min=0).minimum(limits - 0.01)
        widths = limits[:, 1] + 1
        origins = self._pixel_starts[indices].view(-1, 1, 1)

        def flatten_points(integer_points: Tensor) -> Tensor:
            return origins + integer_points[:, 0] * widths + integer_points[:, 1]

        corners = flatten_points(points.long())
        row_weights, column_weights = points.frac()[..., None].unbind(1)
        top, bottom = (
            self._pixels[left].float().lerp(self._pixels[left + 1].float(), column_weights)
            for left in (corners, corners + widths)
        )
        pixels = top.lerp(bottom, row_weights).permute(0, 3, 1, 2).contiguous()
        labels = self._labels[flatten_points(points.round().long())].long()

        nuclei = self._nuclei[starts.view(-1, 1, 1) + labels].permute(0, 3, 1, 2)
        offsets = (nuclei[:, :2] - points) * -phases.sign() / nuclei[:, 2:]
        offsets = _transform_vectors(rotations.mT, offsets)
        offsets = offsets * stretches.prod(1, keepdim=True).sqrt() / stretches
        mask = labels[:, None] > 0
        targets = torch.cat([mask, pixels[:, 3:] / 255, offsets], 1) * mask

        statistics = self._statistics[indices][..., None, None]
        density = self._lookup[pixels[:, :3].round().long()] - statistics[:, :3]
        nuclear_density = statistics[:, 3:4]
        labels = labels[:, None].clamp(max=LABEL_COUNT // 2 - 1)
        return Crops(density / nuclear_density, labels, targets, nuclear_density)


def _measure_nuclei(labels: np.ndarray) -> np.ndarray:
    """Return the centre row, centre column and equivalent radius of each label, from label 0.

    A nucleus that the image's edge cuts is centred on that edge, where its reflection joins it.
    """
    areas = np.bincount(labels.ravel()).clip(1)
    columns = []
    for axis, coordinates in enumerate(np.indices(labels.shape)):
        centres = ndimage.sum_labels(coordinates, labels, np.arange(len(areas))) / areas
        for edge in (0, labels.shape[axis] - 1):
            contact_lengths = np.bincount(labels.take(edge, axis), minlength=len(areas))
            centres[contact_lengths > 0.7 * np.sqrt(areas)] = edge
        columns.append(centres)
    return np.column_stack([*columns, np.sqrt(areas / np.pi)])


def _transform_vectors(matrices: Tensor, vectors: Tensor) -> Tensor:
    """Multiply (N, 2, H, W) `vectors` by (N, 2, 2) `matrices`, in full float32 precision."""
    matrices = matrices[..., None, None]
    return matrices[:, :, 0] * vectors[:, :1] + matrices[:, :, 1] * vectors[:, 1:]


def _paste_nuclei(donors: Crops, crops: Crops) -> None:
    """Copy into `crops`, in place, each nucleus of `donors` that hides little of another."""

    def sum_by_label(labels: Tensor, values: Tensor) -> Tensor:
        totals = torch.zeros(len(labels), LABEL_COUNT, device=labels.device)
        totals.scatter_add_(1, labels.flatten(1), values.flatten(1).float())
        return totals.gather(1, labels.flatten(1)).view_as(labels)

    def find_overlapping(labels: Tensor, overlap: Tensor) -> Tensor:
        return sum_by_label(labels, overlap) > MAX_PASTE_OVERLAP * sum_by_label(labels, labels > 0)

    overlap = (donors.labels > 0) & (crops.labels > 0)
    is_hidden = find_overlapping(crops.labels, overlap) & overlap
    is_pasted = (donors.labels > 0) & ~find_overlapping(donors.labels, overlap)
    is_pasted &= sum_by_label(donors.labels, is_hidden) == 0
    opacity = (1.5 * functional.avg_pool2d(is_pasted.float(), 3, 1, 1)).clamp(max=1)
    crops.density.lerp_(donors.density, opacity)
    crops.labels.copy_(torch.where(is_pasted, donors.labels + LABEL_COUNT // 2, crops.labels))
    crops.targets.copy_(torch.where(is_pasted, donors.targets, crops.targets))
