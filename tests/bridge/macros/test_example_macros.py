"""The macros in macros/, through the `macro` job and step."""

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.recipes.models import BUNDLED_MODELS
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import FIJI_HOME, ROOT, needs_fiji, read_pixels, run_python, save_image

pytestmark = needs_fiji
RGB, NUCLEI = generate_tissue_field(5, shape=(200, 260))


def run_mask_macro(name, directory, image=RGB, **answers):
    """Run the example macro `name` on `image`, and return its final image as a mask."""
    macro_path = directory / "lab.ijm"
    macro_path.write_text((ROOT / "macros" / name).read_text() + '\nsaveAs("png", "mask.png");')
    image_path = save_image(directory / "field.png", image)
    result = pfm.macro(macro_path, image_path, directory / "out", answers=answers, fiji=FIJI_HOME)
    return read_pixels(result.folder / "files" / "mask.png") > 0


@pytest.mark.slow
def test_paper_macro_matches_run_features(tmp_path):
    image = save_image(tmp_path / "field.png", RGB)
    answers = {"Choose the pixel model": BUNDLED_MODELS["tws"]}
    macro_result = pfm.macro(
        ROOT / "macros" / "paper.ijm", image, tmp_path / "a", answers=answers, fiji=FIJI_HOME
    )
    expected = pfm.run(image, tmp_path / "b").features.iloc[0, 1:]
    assert list(macro_result.Summary.columns[2:]) == list(expected.index)
    np.testing.assert_allclose(
        macro_result.Summary.iloc[0, 2:].astype(float), expected.astype(float), atol=5.1e-4
    )


@pytest.mark.parametrize("step", ["rats", "mixture_modeling"])
def test_segmenter_macro_matches_step_mask(tmp_path, fiji, step):
    if fiji.get_runner_name(step) != "fiji":
        pytest.skip("this Fiji has no Mixture Modeling jar")
    mask = run_mask_macro(f"{step.replace('_', '-')}.ijm", tmp_path)
    np.testing.assert_array_equal(mask, pfm.find_objects(RGB, step) > 0)


@pytest.mark.slow
def test_siox_macro_applies_saved_segmentator(tmp_path):
    save_image(tmp_path / "seeded.png", RGB)
    np.save(tmp_path / "seeds.npy", (NUCLEI > 0).astype(np.float32).ravel())
    code = f"""
import numpy as np
from pyfijimorph.bridge.fiji_startup import start_fiji
from pyfijimorph.bridge.jvm import get_java_class
start_fiji({FIJI_HOME!r}, 1)
siox = get_java_class("org.siox.SioxSegmentator")(260, 200, None)
pixels = get_java_class("ij.IJ").openImage("seeded.png").getProcessor().getPixels()
siox.segmentate(pixels, np.load("seeds.npy"), 0, 1e9)
signatures = siox.getBgSignature(), siox.getFgSignature()
stream = get_java_class("java.io.FileOutputStream")("a.siox")
with get_java_class("java.io.ObjectOutputStream")(stream) as file:
    file.writeObject(get_java_class("siox.SegmentationInfo")(*signatures, 0, 1e9))
"""
    run_python(code, cwd=tmp_path)
    other_image, expected_labels = generate_tissue_field(6, shape=(200, 260))
    mask = run_mask_macro("siox.ijm", tmp_path, other_image, Segmentator=tmp_path / "a.siox")
    assert (
        2 * (mask & (expected_labels > 0)).sum() / (mask.sum() + (expected_labels > 0).sum()) > 0.8
    )
