"""Input files that several job tests need."""

import tifffile


def save_calibrated_tiff(path, pixels, pixel_size):
    """Write an ImageJ TIFF whose pixels are `pixel_size` µm wide."""
    path.parent.mkdir(exist_ok=True)
    resolution = (1 / pixel_size, 1 / pixel_size)
    tifffile.imwrite(path, pixels, imagej=True, resolution=resolution, metadata={"unit": "um"})
