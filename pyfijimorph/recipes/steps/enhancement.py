"""Enhancing steps other than the commands of ImageJ and Fiji."""

import scipy
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from pyfijimorph.core.arrays import to_grey
from pyfijimorph.core.image import compute_grey_values
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.registry import GreyLevel, Stage, builtin_step
from pyfijimorph.segment import enhancement
from pyfijimorph.segment.channels import FULL_DEPTH_CHANNELS, ChannelName, extract_channel


@builtin_step(Stage.ENHANCE)
def channel(field: Field, *, name: ChannelName = "grey") -> None:
    """Keep one channel of a colour image.

    Args:
        name: The channel. Grey, intensity, red, green and blue keep the image's bit depth; the
            others are 8-bit.
    """
    image = field.image if name in FULL_DEPTH_CHANNELS else field.in_8_bits()
    field.image = extract_channel(image, name)


@builtin_step(Stage.ENHANCE)
def equalise_two_levels(field: Field) -> None:
    """Equalise the histogram of the grey levels below the mean, and separately of those above."""
    field.image = enhancement.equalize_bihistogram(to_grey(field.in_8_bits()))


@builtin_step(Stage.ENHANCE)
def median(field: Field, *, radius: PositiveInt = 1) -> None:
    """Apply a square median filter to each channel.

    Args:
        radius: The window's radius in pixels. Its side is 2 × `radius` + 1.
    """
    field.image = scipy.ndimage.median_filter(field.image, 2 * radius + 1, axes=(0, 1))


@builtin_step(Stage.ENHANCE)
def breast_only(field: Field, *, background: GreyLevel = 15) -> None:
    """Set all of a mammogram to 0 except its largest bright region.

    Args:
        background: The highest 8-bit grey level that counts as background.
    """
    breast_mask = enhancement.segment_breast(to_grey(field.in_8_bits()), background)
    field.image = compute_grey_values(field.image) * breast_mask


@builtin_step(Stage.ENHANCE)
def hsv_enhance(
    field: Field, *, sigma: PositiveFloat = 1, amount: NonNegativeFloat = 1, enabled: bool = True
) -> None:
    """Apply Laplacian-of-Gaussian sharpening and then Fiji's CLAHE to the V channel of HSV.

    Args:
        sigma: The Gaussian's standard deviation, in pixels.
        amount: The weight of the scale-normalised Laplacian that is subtracted. 0 skips sharpening.
        enabled: False leaves the image unchanged, for comparison.
    """
    if not enabled:
        return
    engine = field.get_engine("clahe")
    field.image = enhancement.transform_hsv_value(
        field.in_8_bits(),
        lambda value: engine.clahe(enhancement.apply_laplacian_sharpening(value, sigma, amount)),
    )
