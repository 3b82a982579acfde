"""The `network` step, which segments nuclei with the U-Net."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field as Limits
from pydantic import FilePath

from pyfijimorph.core.arrays import validate_image
from pyfijimorph.core.depth import to_8_bits
from pyfijimorph.recipes.field import Field
from pyfijimorph.recipes.models import BUNDLED_MODELS, load_model
from pyfijimorph.recipes.registry import (
    Fraction,
    ParameterEstimator,
    Stage,
    StepContext,
    StepTraits,
    builtin_step,
)
from pyfijimorph.segment.illumination import balance_white, compress_contrast, estimate_white
from pyfijimorph.segment.nuclei.preprocessing import Background, NetworkInput, prepare_network_input
from pyfijimorph.segment.nuclei.zoom import compute_zoom_from_pixel_size, estimate_zoom, probe_zooms
from pyfijimorph.segment.objects import discard_atypical_objects, label_objects
from pyfijimorph.segment.scale_bars import erase_mask, inpaint_mask


def prepare_field_input(field: Field, parameters: Mapping[str, Any]) -> NetworkInput:
    """Return the image of `field` as the `network` step with these `parameters` receives it."""
    pixels = field.image
    background = parameters.get("background")
    if parameters.get("ignore_scale_bar"):
        pixels = inpaint_mask(pixels, field.get_scale_bar_mask())
    if parameters.get("white_balance") and pixels.ndim == 3 and background != "dark":
        is_enhanced = field.image is not field.original
        white = estimate_white(pixels) if is_enhanced else field.get_stain_estimate().white
        pixels = compress_contrast(balance_white(pixels, white))
    if load_model("network", parameters.get("model")).is_legacy:
        rgb = validate_image(to_8_bits(pixels, field.stated_range), "rgb")
        return NetworkInput(rgb, is_fluorescence=False)
    return prepare_network_input(pixels, field.stated_range, background)


def _validate_model(parameters: Mapping[str, Any], _: StepContext) -> None:
    if "model" in parameters:
        load_model("network", parameters["model"]).validate()


def _probe_field(field: Field, parameters: Mapping[str, Any]) -> Any:
    unet = load_model("network", parameters.get("model"))
    return probe_zooms(unet, prepare_field_input(field, parameters).rgb)


@builtin_step(
    Stage.SEGMENT,
    StepTraits(
        check=_validate_model,
        bundled_model=BUNDLED_MODELS["network"],
        estimator=ParameterEstimator("zoom", _probe_field, estimate_zoom),
    ),
)
def network(
    field: Field,
    *,
    model: FilePath | None = None,
    threshold: Fraction = 0.5,
    zoom: Annotated[float, Limits(ge=0.1, le=4)] | None = None,
    background: Background | None = None,
    white_balance: bool = False,
    ignore_scale_bar: bool = False,
    min_relative_area: Fraction = 0,
    max_aspect_ratio: Annotated[float, Limits(ge=1)] | None = None,
) -> None:
    """Segment nuclei in H&E, DAB or fluorescence with a small U-Net.

    Args:
        model: A network file from `train-nuclei`. By default, the bundled network.
        threshold: The foreground probability above which a pixel belongs to a nucleus.
        zoom: The factor by which the network's input is rescaled. By default, it is computed from
            the pixel size, or else estimated from the images.
        background: The brightness between nuclei. By default, that of most of the image.
        white_balance: Whether the network receives a colour image with a neutral background and
            compressed contrast, so that the lamp and the bit depth don't change the nuclei.
        ignore_scale_bar: Whether to find no nuclei in a burnt-in scale bar and its caption.
        min_relative_area: Nuclei under this fraction of the image's median area are discarded, as
            fragments and lymphocytes are. Those on the image's border are kept.
        max_aspect_ratio: More elongated nuclei are discarded, as those of stroma are. Those on the
            image's border are kept. By default, there is no limit.
    """
    unet = load_model("network", model)
    parameters = {
        "model": model,
        "background": background,
        "white_balance": white_balance,
        "ignore_scale_bar": ignore_scale_bar,
    }
    network_input = prepare_field_input(field, parameters)
    if zoom is None and field.pixel_size:
        zoom = compute_zoom_from_pixel_size(field.pixel_size, network_input.is_fluorescence)
    # Jobs estimate one zoom for the whole study, so it is None only for `find_nuclei` on an array.
    zoom = zoom or estimate_zoom([probe_zooms(unet, network_input.rgb)])
    field.labels = unet.segment_nuclei(network_input.rgb, zoom, threshold)
    if ignore_scale_bar:
        erase_mask(field.labels, field.get_scale_bar_mask())
    if min_relative_area or max_aspect_ratio:
        field.labels = discard_atypical_objects(
            label_objects(field.labels), min_relative_area, max_aspect_ratio or math.inf
        )
