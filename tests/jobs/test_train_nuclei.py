import numpy as np
import pytest
from scipy import ndimage

import pyfijimorph as pfm
from pyfijimorph.core import errors
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import QUICK_OPTIONS, needs_pytorch, read_pixels, run_cli, save_image


def generate_unfamiliar_stain(seed):
    """Pale green nuclei in dark tissue, unlike the bundled network's training data."""
    labels = generate_tissue_field(seed, atypia=1, shape=(160, 192))[1]
    rng = np.random.default_rng(seed)
    soft_mask = ndimage.gaussian_filter(1.0 * (labels > 0), 1)
    rgb = [150, 110, 150] + soft_mask[..., None] * [20, 70, 10] + rng.normal(0, 6, (160, 192, 3))
    return rgb.astype(np.uint8), labels.astype(np.uint16)


@pytest.fixture
def dataset(tmp_path):
    for seed in range(5):
        rgb, labels = generate_unfamiliar_stain(seed)
        save_image(tmp_path / "images" / f"{seed}.png", rgb)
        save_image(tmp_path / ("corrected" if seed < 3 else "truth") / f"{seed}.png", labels)
    return tmp_path


@pytest.mark.slow
@needs_pytorch
def test_train_nuclei_learns_new_stain_from_three_images(dataset):
    process = run_cli(
        *"train-nuclei images --masks corrected -o taught --steps 80".split(), cwd=dataset
    )
    assert process.returncode == 0 and "network.npz" in process.stdout, process.stderr
    result = pfm.Result(dataset / "taught")
    aji = result.summary.set_index("method")["aji"]
    assert aji["after"] > aji["before"] + 0.2 and result.scores["image"].nunique() == 1
    assert result.report.read_text("utf-8").count('alt="Outlines over') == 3

    options = {"recipes": "nuclei", "network": dataset / "taught" / "network.npz"}
    unseen = pfm.score(dataset / "images", dataset / "scores", truth=dataset / "truth", **options)
    assert unseen.summary["aji"][0] > 0.6
    with pytest.raises(pfm.PyfijimorphError, match="trained the segmenter"):
        pfm.score(dataset / "images", dataset / "seen", truth=dataset / "corrected", **options)


@pytest.mark.slow
@needs_pytorch
def test_train_nuclei_validates_single_image_on_right_third(dataset):
    options = {"annotations": dataset / "corrected" / "0.png", "steps": 50}
    result = pfm.train_nuclei(dataset / "images" / "0.png", dataset / "taught", **options)
    assert "right third" in result.record["held_out"] and len(result.scores) == 2


def test_train_nuclei_requires_network_recipe_and_pytorch(dataset, monkeypatch):
    options = {
        "images": dataset / "images",
        "output": dataset / "out",
        "annotations": dataset / "corrected",
    }
    monkeypatch.setattr(errors, "find_spec", lambda name: True)
    with pytest.raises(pfm.PyfijimorphError, match="train-pixels"):
        pfm.train_nuclei(**options, recipe="paper")
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(pfm.PyfijimorphError, match=r'pip install "\.\[cnn\]"'):
        pfm.train_nuclei(**options)
    assert not (dataset / "out").exists()


def test_run_applies_corrected_outlines_only_to_their_images(study, tmp_path):
    options = {**QUICK_OPTIONS, "recipe": "nuclei", "classifiers": "none"}
    first = pfm.run(study / "images", tmp_path / "out", **options)
    before = first.features
    labels = read_pixels(first.folder / "labels" / "benign" / "00.tif")
    save_image(tmp_path / "fixed" / "00.tif", labels * (labels <= 3))
    second = pfm.run(study / "images", tmp_path / "out", corrected=tmp_path / "fixed", **options)
    assert second.images["objects"][0] == 3 and list(second.images["corrected"]).count(True) == 1
    assert second.features[1:].equals(before[1:])
    assert pfm.repeat(second.folder, tmp_path / "again").features.equals(second.features)
