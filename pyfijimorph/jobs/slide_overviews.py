"""The images in a slide's report: a downscaled overview, and each tile at full size."""

import io

import numpy as np
from PIL import Image

from pyfijimorph.core.arrays import Array, compute_zoomed_size
from pyfijimorph.core.progress import track_progress
from pyfijimorph.execute.slide_batch import Tile
from pyfijimorph.io.discovery import make_output_stems
from pyfijimorph.jobs.outputs import write_viewer_files
from pyfijimorph.store.output_directory import OutputDirectory

_MAX_OVERVIEW_SIZE = 1200  # pixels, on the longer side


def write_tile_images(
    directory: OutputDirectory, tiles: list[Tile]
) -> tuple[dict[str, Array], dict[tuple[str, int], str]]:
    """Stage the viewer files of `tiles`, and assemble an overview of each slide.

    Returns:
        Each slide's RGB overview (uint8); and, by slide name and tile number, the path stem of
        each tile that has viewer files.
    """
    slide_stems = make_output_stems({tile.slide_name for tile in tiles})
    overviews: dict[str, Image.Image] = {}
    tile_stems = {}
    for tile in track_progress(tiles, "Writing the pictures"):
        name = tile.slide_name
        result = tile.load_result()
        relative_stem = f"{slide_stems[name]}/{tile.number}"
        if stem := write_viewer_files(directory, result.viewer_files, relative_stem):
            tile_stems[name, tile.number] = stem
        zoom = min(_MAX_OVERVIEW_SIZE / max(tile.task.size), 1)
        if name not in overviews:
            height, width = compute_zoomed_size(tile.task.size, zoom)
            overviews[name] = Image.new("RGB", (width, height), "white")
        _paste_tile(overviews[name], result.overview, tile, zoom)
    return {name: np.array(overview) for name, overview in overviews.items()}, tile_stems


def _paste_tile(overview: Image.Image, jpeg: bytes, tile: Tile, zoom: float) -> None:
    (top, bottom), (left, right) = (
        (round(span.start * zoom), round(span.stop * zoom)) for span in tile.task.core
    )
    size = (max(right - left, 1), max(bottom - top, 1))
    with Image.open(io.BytesIO(jpeg)) as tile_image:
        overview.paste(tile_image.resize(size), (left, top))
