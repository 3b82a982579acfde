"""Each ImageJ step against its menu command, which runs as a macro."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.bridge.commands import BinaryOperation, Projection, ThresholdMethod
from pyfijimorph.bridge.formats.images import ImageFile
from pyfijimorph.bridge.formats.projection import ZProjection
from pyfijimorph.bridge.macros.runner import get_default_runner
from pyfijimorph.core.image import as_image
from pyfijimorph.embedded.colour_deconvolution import deconvolve_stain
from pyfijimorph.io.images.planes import Plane
from pyfijimorph.recipes.bound_step import apply_steps, bind_step
from pyfijimorph.recipes.schema import validate_step
from pyfijimorph.segment.synthetic import generate_fluorescence_field, generate_ihc_section
from tests.helpers import read_pixels

NUCLEI = generate_fluorescence_field(1, shape=(110, 140))[0][..., 0]  # uint16
GREY_IMAGES = {
    "8": (NUCLEI // 12).astype(np.uint8),
    "16": NUCLEI * 9,
    "32": NUCLEI.astype("f4") / 7.3 - 60,
}
IMAGES = {**GREY_IMAGES, "rgb": generate_ihc_section(1, shape=(110, 140))[0]}
MASK = np.quantile(NUCLEI, 0.7) < NUCLEI  # has isolated pixels, holes and objects at the edge

CUSTOM_VECTORS = ((0.49, 0.77, 0.41), (0.05, 0.84, 0.54), (0.76, 0.0, 0.64))
VECTORS = {"H&E": "H&E", "H DAB": "H DAB", "three": CUSTOM_VECTORS, "two": CUSTOM_VECTORS[:2]}
COLOURS = (np.indices((64, 64, 3)).T @ [37, 11, 101] * np.arange(1, 65) % 256).T.astype(np.uint8)


def run_macro(image, code):
    code = f'setOption("BlackBackground", true);{code}'
    return get_default_runner().run_on_array(image, code, "", {}, 60)


def run_step(image, step, labels=None, **parameters):
    field = pfm.Field(as_image(image))
    if labels is not None:
        field.labels = labels
    return apply_steps(field, [bind_step(validate_step({"step": step, **parameters}))])


def format_macro_flags(flags):
    """Return the macro keywords of boolean step parameters: the first word of each."""
    return " ".join(flag.partition("_")[0] for flag in flags.split())


def run_deconvolution_plugin(fiji, image, vectors, colour):
    if isinstance(vectors, str):
        options = f"vectors=[{vectors}]"
    else:
        values = [
            f"[{channel}{number}]={value}"
            for number, vector in enumerate([*vectors, (0, 0, 0)][:3], 1)
            for channel, value in zip("rgb", vector, strict=True)
        ]
        options = f"vectors=[User values] {' '.join(values)}"
    code = (
        f'title = getTitle(); run("Colour Deconvolution", "{options} hide");'
        f'selectWindow(title + "-(Colour_{colour})");'
    )
    return fiji.macros.run_on_array(image, code, "", {}, 120)


@pytest.mark.parametrize("depth", IMAGES)
@pytest.mark.parametrize("sigma", [0.7, 2, 14])
def test_gaussian_blur_equals_menu_command(depth, sigma):
    expected = run_macro(IMAGES[depth], f'run("Gaussian Blur...", "sigma={sigma}");')
    actual = run_step(IMAGES[depth], "gaussian_blur", sigma=sigma).image
    np.testing.assert_array_equal(actual, expected, strict=True)


@pytest.mark.parametrize("depth", IMAGES)
@pytest.mark.parametrize(
    "flags",
    ["", "light_background", "create_background", "sliding_paraboloid", "disable_smoothing"],
)
@pytest.mark.parametrize("rolling", [8, 50])
def test_subtract_background_equals_menu_command(depth, flags, rolling):
    code = f'run("Subtract Background...", "rolling={rolling} {format_macro_flags(flags)}");'
    parameters = dict.fromkeys(flags.split(), True)
    actual = run_step(IMAGES[depth], "subtract_background", rolling=rolling, **parameters).image
    np.testing.assert_array_equal(actual, run_macro(IMAGES[depth], code), strict=True)


@pytest.mark.parametrize("depth", GREY_IMAGES)
@pytest.mark.parametrize("dark_background", [True, False])
def test_auto_threshold_equals_menu_command(depth, dark_background):
    image = GREY_IMAGES[depth]
    for method in get_args(ThresholdMethod):
        options = f"{method} dark" if dark_background else method
        expected = run_macro(image, f'setAutoThreshold("{options}"); run("Convert to Mask");')
        field = run_step(image, "auto_threshold", method=method, dark_background=dark_background)
        np.testing.assert_array_equal(field.labels, expected > 0, method)


@pytest.mark.parametrize("depth", GREY_IMAGES)
@pytest.mark.parametrize("fraction", [0, 0.3, 0.7])
def test_threshold_equals_menu_command(depth, fraction):
    image = GREY_IMAGES[depth]
    lower, upper = np.quantile(image, [0.4, 0.7]).round().astype(float) + fraction
    expected = run_macro(image, f'setThreshold({lower}, {upper}); run("Convert to Mask");')
    actual = run_step(image, "threshold", lower=lower, upper=upper).labels
    np.testing.assert_array_equal(actual, expected > 0)


@pytest.mark.parametrize("operation", get_args(BinaryOperation))
@pytest.mark.parametrize(("iterations", "count", "pad"), [(1, 1, False), (2, 3, True)])
def test_binary_equals_menu_command(operation, iterations, count, pad):
    options = f"iterations={iterations} count={count} black {'pad' if pad else ''}"
    command = "Close-" if operation == "Close" else operation
    code = f'run("Options...", "{options}"); run("{command}");'
    expected = run_macro(MASK * np.uint8(255), code) > 0
    field = run_step(
        NUCLEI,
        "binary",
        MASK,
        operation=operation,
        iterations=iterations,
        count=count,
        pad_edges=pad,
    )
    np.testing.assert_array_equal(field.labels, expected)
    if operation == "Fill Holes":
        np.testing.assert_array_equal(run_step(NUCLEI, "fill_holes", MASK).labels, expected)


def test_binary_dilation_keeps_labelled_objects_separate():
    labels = np.zeros(NUCLEI.shape, int)
    labels[10:20, 10:20] = 1
    labels[10:20, 21:30] = 2
    assert run_step(NUCLEI, "binary", labels, operation="Dilate", iterations=2).found().max() == 2


@pytest.mark.parametrize("depth", IMAGES)
@pytest.mark.parametrize(
    "output", ["Single Points", "Maxima Within Tolerance", "Segmented Particles"]
)
@pytest.mark.parametrize("flags", ["", "strict exclude_edge_maxima", "light_background"])
def test_find_maxima_equals_menu_command(depth, output, flags):
    prominence = {"16": 900, "32": 14}.get(depth, 9)
    options = f"prominence={prominence} {format_macro_flags(flags)} output=[{output}]"
    expected = run_macro(IMAGES[depth], f'run("Find Maxima...", "{options}");') > 0
    parameters = {"prominence": prominence, "output": output, **dict.fromkeys(flags.split(), True)}
    actual = run_step(IMAGES[depth], "find_maxima", **parameters).labels
    np.testing.assert_array_equal(actual, expected)
    assert 0 < actual.mean() < 1


@pytest.mark.parametrize("depth", IMAGES)
@pytest.mark.parametrize("method", get_args(Projection))
def test_z_projection_equals_menu_command(depth, method, tmp_path):
    path = tmp_path / "a.tif"
    stack = np.array([np.roll(IMAGES[depth], 5 * z, axis=0) for z in range(5)])
    axes = "ZYXS" if depth == "rgb" else "ZYX"
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": axes})
    menu_names = {"sum": "Sum Slices", "sd": "Standard Deviation", "median": "Median"}
    menu_name = menu_names.get(method, f"{method.capitalize()} Intensity")
    options = f"start=2 stop=5 projection=[{menu_name}]"
    expected = run_macro(NUCLEI, f'open("{path.as_posix()}");run("Z Project...", "{options}");')
    actual = ImageFile(path, z_project=ZProjection(method, (2, 5))).read(Plane.read_image)
    np.testing.assert_array_equal(actual.pixels, expected, strict=True)


def test_z_projection_keeps_channels_and_time_points_separate(tmp_path):
    path = tmp_path / "a.tif"
    stack = np.random.default_rng(0).integers(0, 4096, (2, 3, 2, 20, 24), np.uint16)
    tifffile.imwrite(path, stack, imagej=True, metadata={"axes": "TZCYX"})
    second_frame = ImageFile(path, 4, z_project=ZProjection("max")).read(Plane.read_image)
    np.testing.assert_array_equal(second_frame.pixels, stack[1].max(axis=0).transpose(1, 2, 0))
    with pytest.raises(pfm.PyfijimorphError, match="several stacks"):
        ImageFile(path, z_project=ZProjection("max")).read(Plane.read_image)


def test_colour_deconvolution_equals_stored_fiji_output():
    actual = [
        [deconvolve_stain(COLOURS, vectors, colour) for colour in (1, 2, 3)]
        for vectors in VECTORS.values()
    ]
    expected = read_pixels(Path(__file__).with_name("deconvolved-by-fiji.png"))
    np.testing.assert_array_equal(np.block(actual), expected)


@pytest.mark.parametrize("vectors", VECTORS.values(), ids=list(VECTORS))
@pytest.mark.parametrize("colour", [1, 2, 3])
def test_colour_deconvolution_equals_plugin(fiji, vectors, colour):
    image = np.random.default_rng(colour).integers(0, 256, (500, 500, 3), np.uint8)
    actual = run_step(image, "colour_deconvolution", vectors=vectors, colour=colour).image
    np.testing.assert_array_equal(actual, run_deconvolution_plugin(fiji, image, vectors, colour))


@pytest.mark.parametrize(
    ("step", "message"),
    [
        ({"step": "threshold"}, "needs lower, upper or both"),
        ({"step": "threshold", "lower": 9, "upper": 3}, "at most upper"),
        ({"step": "auto_threshold", "method": "Otso"}, "'Otsu'"),
        ({"step": "colour_deconvolution", "vectors": [[1, 1, 1], [2, 2, 2]]}, "different stains"),
        ({"step": "gaussian_blur", "unit": "um"}, "--pixel-size"),
    ],
)
def test_step_rejects_invalid_parameter(step, message):
    steps = [step] if "threshold" in step["step"] else [step, "otsu"]
    with pytest.raises(pfm.PyfijimorphError, match=message):
        pfm.find_objects(IMAGES["rgb"], steps)
