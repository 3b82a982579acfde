"""The contract of both engines: pixel-identical output, and the same argument validation."""

import json

import numpy as np
import pytest
from scipy import ndimage

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError, StepError
from pyfijimorph.embedded.engine import EMBEDDED
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.embedded.helpers import compute_all_features
from tests.helpers import SHARED, needs_shared, read_pixels

REFERENCE = SHARED / "reference" / "plugins"
CASES = json.loads((REFERENCE / "cases.json").read_text()) if REFERENCE.is_dir() else []
BLACK = np.zeros((70, 70), np.uint8)


def skip_if_plugin_missing(engine, plugin):
    """Skip if Fiji lacks the jar of `plugin`, and would delegate to the embedded engine."""
    if engine is not EMBEDDED and engine.get_runner_name(plugin) != "fiji":
        pytest.skip("this Fiji has no Mixture Modeling jar")


def generate_image(rng, max_side=150):
    """Return RGB tissue, noise, or flat blocks with black and white, to cover all branches."""
    shape = tuple(rng.integers(8, max_side, 2))
    image_type = rng.integers(3)
    if image_type == 0:
        return generate_tissue_field(rng.integers(1000), shape=shape)[0]
    if image_type == 1:
        return rng.integers(0, 256, (*shape, 3), np.uint8)
    blocks = rng.choice(np.array([0, 3, 90, 255], np.uint8), (4, 4, 3))
    return ndimage.zoom(blocks, (shape[0] / 4, shape[1] / 4, 1), order=0, mode="nearest")


def generate_arguments(plugin, rng):
    """Return random valid positional and keyword arguments for `plugin`."""
    rgb = generate_image(rng)
    grey = pfm.to_grey(rgb)
    shorter_side = min(grey.shape)
    image = rgb if rng.integers(2) else grey
    if plugin == "clahe":
        fast = bool(rng.integers(3))
        return [image], {
            "block_size": rng.integers(3, 2 * shorter_side + 1 if fast else 60),
            "bins": rng.integers(2, 257),
            "max_slope": rng.uniform(1, 8),
            "fast": fast,
        }
    if plugin == "bilateral":
        return [image], {"spatial_radius": rng.integers(7), "range_radius": rng.integers(300)}
    if plugin == "rats":
        return [grey], {
            "min_leaf": rng.integers(1, shorter_side // 2 + 1),
            "noise": rng.uniform(0, 40),
            "lambda_factor": rng.uniform(0, 4),
        }
    if plugin == "siox":
        seeds = np.zeros(grey.shape, np.uint8)
        seeds[: rng.integers(1, 4), :5] = 1
        seeds[-rng.integers(1, 4) :] = 2
        return [rgb, seeds], {
            "smoothing": rng.integers(8),
            "size_factor": rng.choice([0, 0.5, 4, np.inf]),
        }
    return [grey], {}


@needs_shared
@pytest.mark.parametrize(
    "case", CASES, ids=lambda case: case["expected"].removeprefix("expected/").removesuffix(".png")
)
def test_engine_output_equals_reference(engine, case):
    skip_if_plugin_missing(engine, case["op"])
    image = read_pixels(REFERENCE / case["input"])
    expected = read_pixels(REFERENCE / case["expected"])
    if case["op"] == "grey":
        actual = pfm.to_grey(image) if engine is EMBEDDED else engine.macro(image, 'run("8-bit");')
    elif case["op"] == "tws":
        actual = engine.classify(image, pfm.PixelClassifier.load(REFERENCE / case["model"]))
    else:
        seeds = [read_pixels(REFERENCE / case["seeds"])] if "seeds" in case else []
        actual = getattr(engine, case["op"])(image, *seeds, **case["params"])
    np.testing.assert_array_equal(actual, expected > 0 if actual.dtype == bool else expected)


@pytest.mark.parametrize("plugin", ["clahe", "bilateral", "rats", "siox", "mixture_modeling"])
def test_engines_agree_on_random_arguments(fiji, plugin):
    skip_if_plugin_missing(fiji, plugin)
    rng = np.random.default_rng(7)
    comparison_count = 0
    for _ in range(80):
        args, kwargs = generate_arguments(plugin, rng)
        try:
            expected = getattr(fiji, plugin)(*args, **kwargs)
        except StepError:
            with pytest.raises(StepError):
                getattr(EMBEDDED, plugin)(*args, **kwargs)
            continue
        actual = getattr(EMBEDDED, plugin)(*args, **kwargs)
        np.testing.assert_array_equal(actual, expected, err_msg=f"{args[0].shape} {kwargs}")
        comparison_count += 1
    assert comparison_count > 40


@pytest.mark.parametrize("seed", range(10))
def test_engines_agree_on_pixel_features(fiji, seed):
    if seed < 2:  # larger than one tile
        rgb = generate_tissue_field(seed, shape=(131, 452))[0]
    else:
        rgb = generate_image(np.random.default_rng(seed), 70)
    image = rgb if seed % 2 else pfm.to_grey(rgb)
    np.testing.assert_array_equal(compute_all_features(image), compute_all_features(image, fiji))


@needs_shared
@pytest.mark.parametrize(("source", "is_rgb"), [("vedam300", False), ("telemedicina", True)])
def test_engines_agree_on_legacy_third_party_models(fiji, source, is_rgb):
    directory = SHARED / "data" / "formats" / "tws"
    model = pfm.PixelClassifier.load(directory / source / "classifier.model")
    rgb = read_pixels(directory / "telemedicina" / "nodulo20.png")[..., :3]
    image = rgb if is_rgb else pfm.to_grey(rgb)
    classes = model.predict(image)
    assert len(np.unique(classes)) > 1
    np.testing.assert_array_equal(classes, fiji.classify(image, model))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda engine: engine.clahe(BLACK / 255), "uint8.*received float64"),
        (lambda engine: engine.clahe(BLACK[:20]), "at most twice the image's shorter side"),
        (lambda engine: engine.clahe(BLACK, bins=1000), "bins must be"),
        (lambda engine: engine.bilateral(np.dstack([BLACK] * 4)), r"shape \(70, 70, 4\)"),
        (lambda engine: engine.rats(BLACK, min_leaf=36), "min_leaf must be"),
        (lambda engine: engine.siox(np.dstack([BLACK] * 3), BLACK + 1), "both 1 and 2"),
    ],
)
def test_engine_rejects_invalid_arguments(engine, call, message):
    with pytest.raises(InputError, match=message):
        call(engine)


def test_mixture_modeling_raises_if_no_fit_exists(engine):
    skip_if_plugin_missing(engine, "mixture_modeling")
    sparse_levels = np.arange(10, 250, 20, dtype=np.uint8)
    image = np.random.default_rng(0).choice(sparse_levels, (700, 700))
    with pytest.raises(StepError, match="threshold 0"):
        engine.mixture_modeling(image)


def test_engine_accepts_read_only_view_and_leaves_it_unchanged(engine):
    view = generate_tissue_field(0, shape=(90, 140))[0][::-1, ::2]
    view.flags.writeable = False
    original = view.copy()
    np.testing.assert_array_equal(engine.clahe(view), engine.clahe(original.copy()))
    np.testing.assert_array_equal(view, original)
