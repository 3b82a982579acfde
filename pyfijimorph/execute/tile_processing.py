"""The worker functions that apply a recipe to one tile of a slide.

Tiles overlap, so that an object on a border is segmented whole. It is counted by the one tile whose
core (the tile without its overlap) contains its centroid.
"""

from typing import NamedTuple

import numpy as np
from PIL import Image

from pyfijimorph.core.arrays import Array, expand_window, resize_labels, to_grey
from pyfijimorph.core.depth import IntensityRange, estimate_range, to_8_bits
from pyfijimorph.core.overlays import to_jpeg
from pyfijimorph.execute.field_conversion import create_field, create_field_result
from pyfijimorph.execute.regions import OVERLAP
from pyfijimorph.execute.results import TileResult
from pyfijimorph.execute.slide_regions import TileMasks, measure_tile_regions
from pyfijimorph.execute.tasks import ImageHeader, ImageSource, TileTask
from pyfijimorph.io import outlines
from pyfijimorph.io.images.slides import open_slide, read_window, sample_patches
from pyfijimorph.measure.stains import StainEstimate, estimate_stains
from pyfijimorph.recipes.bound_step import apply_steps
from pyfijimorph.recipes.column_kinds import translate_field_features, translate_field_objects
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import Stage
from pyfijimorph.segment.illumination import compute_tissue_masks, is_bright_field

_OVERVIEW_DOWNSAMPLING = 16
# In a slide that isn't bright-field, tissue has grey levels strictly between these two.
_UNSCANNED_LEVEL = 10
_BACKGROUND_LEVEL = 220
_MIN_TISSUE_AREA = 500  # In pixels; a smaller area is dust.


class LoadedTile(NamedTuple):
    """The pixels of a tile.

    Attributes:
        field: The core with its overlap, or None if the core is background.
        tissue_fraction: The fraction of the core that is tissue, and is included.
        overview: The downsampled core, as a uint8 grey or RGB array.
        masks: Its regions, or None if the slide has none.
    """

    field: Field | None
    tissue_fraction: float
    overview: Array
    masks: TileMasks | None


class SlideStatistics(NamedTuple):
    """What all tiles of a slide share, so that the tiling doesn't change their measurements.

    Attributes:
        limits: The intensity range, or None for an 8-bit slide.
        stain_estimate: The background and stain colours, or None unless it is bright-field.
    """

    limits: IntensityRange | None
    stain_estimate: StainEstimate | None


def read_slide_header(source: ImageSource) -> tuple[ImageHeader, SlideStatistics]:
    """Return the header of a slide, and the statistics of a sample of its pixels."""
    slide = open_slide(source.file)
    header = ImageHeader.from_plane(slide, source)
    sample = sample_patches(slide, source.channel)
    limits = None if header.dtype == "uint8" else estimate_range(sample)
    has_white = is_bright_field(to_8_bits(sample, limits))
    return header, SlideStatistics(limits, estimate_stains(sample) if has_white else None)


def load_tile(task: TileTask) -> LoadedTile:
    """Read the overview of a tile and, unless it is background, its full-resolution pixels."""
    slide = open_slide(task.source.file)
    downsampled = read_window(slide, task.core, task.zoom, _OVERVIEW_DOWNSAMPLING)
    downsampled_pixels = downsampled.channel(task.source.channel)
    overview = to_8_bits(downsampled_pixels, task.depth.limits)
    stain_estimate = task.stain_estimate
    if stain_estimate:
        is_tissue, may_be_tissue = compute_tissue_masks(downsampled_pixels, stain_estimate.white)
    else:
        grey = to_grey(overview)
        is_tissue = (grey < _BACKGROUND_LEVEL) & (grey > _UNSCANNED_LEVEL)
        # Downsampling hides dim nuclei, so a dark tile is skipped only if it is uniform.
        may_be_tissue = is_tissue | (np.median(grey) < 128 and np.ptp(downsampled_pixels) > 0)
    masks = TileMasks.from_task(task)
    if masks:
        is_tissue = is_tissue & resize_labels(masks.included[masks.core], is_tissue.shape)
    tissue_fraction = float(is_tissue.mean())
    height, width = (span.stop - span.start for span in task.core)
    is_excluded = masks and not masks.included[masks.core].any()
    if is_excluded or may_be_tissue.mean() * height * width < _MIN_TISSUE_AREA:
        return LoadedTile(None, tissue_fraction, overview, masks)
    window, _ = expand_window(task.core, OVERLAP, task.size)
    image = read_window(slide, window, task.zoom)
    image, channel = task.depth.convert_image(image, task.source.channel)
    field = create_field(image, channel, task.depth.limits, task.pixel_size)
    if stain_estimate and not task.depth.convert_on_read:
        field.get_stain_estimate = lambda: stain_estimate
    if masks:
        field.region = masks.included
    return LoadedTile(field, tissue_fraction, overview, masks)


def process_tile(task: TileTask) -> TileResult:
    """Apply all steps of `task`, and return the measurements of the objects in the tile's core."""
    field, tissue_fraction, overview_pixels, masks = load_tile(task)
    overview = to_jpeg(Image.fromarray(overview_pixels), quality=90)
    region_area = masks.measure_area(masks.included) if masks else None
    if field is None:
        return TileResult(
            tissue_fraction=tissue_fraction,
            overview=overview,
            region_area=region_area,
            region_features=masks.describe_empty_regions() if masks else {},
        )
    display_image = field.in_8_bits(field.original)  # A copy: steps may draw on the original.
    window, core = expand_window(task.core, OVERLAP, task.size)
    apply_steps(field, task.select_steps(Stage.ENHANCE, Stage.SEGMENT, Stage.REFINE))
    core_mask = np.zeros(field.labels.shape, bool)
    core_mask[core] = True
    measurement_steps = task.select_steps(Stage.MEASURE)
    region_features = measure_tile_regions(field, masks, measurement_steps) if masks else {}
    field.keep_centred_in(core_mask)
    if masks:
        field.region = masks.included & field.region
    apply_steps(field, measurement_steps)
    labels = field.measured_labels()
    if masks:
        field.objects["region"] = masks.assign_regions(field.compute_centroids())

    # Objects are in slide coordinates. Features are relative to the core, as if it were an image.
    origin = (window[1].start, window[0].start)
    declarations = [step.kinds for step in task.steps]
    translate_field_objects(field, declarations, origin)
    translate_field_features(field, declarations, (-core[1].start, -core[0].start))
    geojson = outlines.encode_geojson_features(
        labels, field.objects, field.object_colours(), origin, 1 / task.zoom, include_names=False
    )
    return TileResult(
        **vars(create_field_result(field, display_image, display_image[core])),
        tissue_fraction=tissue_fraction,
        overview=overview,
        positive_classes=list(field.overlay_style.positive_classes),
        geojson=geojson,
        region_area=region_area,
        region_features=region_features,
    )
