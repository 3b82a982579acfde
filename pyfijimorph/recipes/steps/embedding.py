"""Steps whose features come from a pretrained encoder. They need the cnn extra."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field as Constraints
from pydantic import PositiveFloat

from pyfijimorph.core.arrays import Array, compute_zoomed_size, rescale_image
from pyfijimorph.core.dependencies import add_dependencies, read_path_state
from pyfijimorph.core.errors import require_pytorch
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.io.images.planes import check_image_size
from pyfijimorph.measure import patches
from pyfijimorph.measure.encoder import load_encoder, resolve_encoder_files
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.masses import get_mass_position
from pyfijimorph.recipes.registry import Stage, StepContext, StepTraits, builtin_step
from pyfijimorph.segment.enhancement import normalise_stain

DEFAULT_MODEL = "vit_small_patch14_dinov2.lvd142m"
TileSize = Annotated[int, Constraints(ge=28, le=1024)]
Scales = Annotated[tuple[PositiveFloat, ...], Constraints(min_length=1, max_length=4)]
_MIN_REGION_FRACTION = 0.25  # of a tile's area


def _hash_weights(parameters: Mapping[str, Any]) -> str:
    require_pytorch("An embedding", "timm")
    return resolve_encoder_files(parameters["model"]).compute_digest()


def _check_encoder(parameters: Mapping[str, Any], _: StepContext) -> None:
    _hash_weights(parameters)


@builtin_step(
    Stage.MEASURE,
    StepTraits(
        check=_check_encoder,
        hash_weights=_hash_weights,
        fallback_pixel_size_parameter="assumed_pixel_size",
    ),
)
def embedding(
    field: Field,
    *,
    model: str = DEFAULT_MODEL,
    pixel_sizes: Scales = (1.4, 2.0),
    tile: TileSize = 224,
    normalise: bool = True,
    assumed_pixel_size: PositiveFloat = 0.45,
) -> None:
    """Embed the image's tiles with a pretrained timm encoder, and average them at each scale.

    Args:
        model: A timm model's name, or a directory with `config.json` and `model.safetensors`.
        pixel_sizes: Up to four scales to which the image is resampled, in µm per pixel.
        tile: The side of a tile, in resampled pixels.
        normalise: Whether to normalise the stain colours of an RGB image first.
        assumed_pixel_size: The µm per pixel of an image that has no scale.
    """
    image = field.in_8_bits()
    for pixel_size in dict.fromkeys(pixel_sizes):
        zoom = (field.pixel_size or assumed_pixel_size) / pixel_size
        check_image_size(*compute_zoomed_size(image.shape, zoom)[::-1])
        resampled = rescale_image(image, zoom)
        if resampled.ndim == 2:
            resampled = np.dstack([resampled] * 3)
        elif normalise:
            resampled = normalise_stain(resampled)
        tiles, boxes = patches.extract_tiles(resampled, tile)
        is_selected = _select_tiles(boxes, field.region)
        embeddings = patches.TileEmbeddings(
            boxes[is_selected], _embed_tiles(model, tiles[is_selected])
        )
        name = f"embedding at {pixel_size:g} um"
        _add_vector(field, name, embeddings.features.mean(axis=0))
        field.attachments[f"{patches.TILES_ATTACHMENT} {name}"] = embeddings.to_bytes()


@builtin_step(Stage.MEASURE, StepTraits(check=_check_encoder, hash_weights=_hash_weights))
def mass_embedding(
    field: Field, *, model: str = DEFAULT_MODEL, reaches: Scales = (1.25, 2.0), tile: TileSize = 140
) -> None:
    """Embed square patches around a mass with a pretrained timm encoder.

    Args:
        model: A timm model's name, or a directory with `config.json` and `model.safetensors`.
        reaches: Half the side of each of up to four patches, in multiples of the mass's radius.
        tile: The side to which each patch is resized, in pixels.
    """
    x, y, radius = get_mass_position(field.sample_metadata)
    radius = radius or float(np.sqrt(np.count_nonzero(field.measured_labels()) / np.pi))
    grey = compute_grey_values(field.original)
    for reach in dict.fromkeys(reaches):
        patch = patches.extract_centred_patch(grey, x, y, reach * radius, tile)
        _add_vector(field, f"embedding to {reach:g} radii", _embed_tiles(model, patch[None])[0])


def _embed_tiles(model: str, tiles: Array) -> Array:
    files = resolve_encoder_files(model)
    config_hash = read_path_state(str(files.config))
    add_dependencies({str(files.config): config_hash})
    encoder = load_encoder(files, tiles.shape[1], (files.compute_digest(), config_hash))
    return encoder.embed_tiles(tiles)


def _add_vector(field: Field, name: str, values: Array) -> None:
    """Add `values` as the features "NAME #1", "NAME #2" and so on."""
    # Digits after the fifth are rounding error, and would triple the size of the tables.
    field.features |= {
        f"{name} #{number}": float(f"{value:.5g}") for number, value in enumerate(values, 1)
    }


def _select_tiles(boxes: Array, region: Array | None) -> Array:
    """Mark the `boxes` that overlap `region` enough or, if none does, those that overlap most."""
    if region is None:
        return np.ones(len(boxes), bool)
    pixel_boxes = np.rint(boxes * np.tile(region.shape[::-1], 2)).astype(int)
    fractions = np.array(
        [region[top:bottom, left:right].mean() for left, top, right, bottom in pixel_boxes]
    )
    return fractions >= min(_MIN_REGION_FRACTION, fractions.max())
