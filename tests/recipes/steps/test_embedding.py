"""The steps that use a pretrained encoder, and the recipes `tissue` and `mass`."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

import pyfijimorph as pfm
from pyfijimorph.core import errors
from pyfijimorph.measure.patches import extract_tiles
from pyfijimorph.segment.enhancement import normalise_stain
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import generate_discs, needs_pytorch

RGB = generate_tissue_field(1)[0]


def save_small_encoder(directory, architecture="test_vit", seed=0):
    """Save a real timm model with random weights in the hub's layout, and return its path."""
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(seed)
    directory.mkdir(exist_ok=True)
    save_file(timm.create_model(architecture).state_dict(), directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps({"architecture": architecture}))
    return str(directory)


def embed_image(image, pixel_size, **parameters):
    empty_mask = np.zeros(image.shape[:2], bool)
    step = {"step": "embedding", **parameters}
    return pfm.measure_objects(empty_mask, image, step, pixel_size=pixel_size).features


@pytest.mark.parametrize("seed", range(6))
def test_extract_tiles_covers_most_of_image(seed):
    shape = np.random.default_rng(seed).integers(5, 400, 2)
    tiles, boxes = extract_tiles(np.zeros((*shape, 3), np.uint8), 64)
    is_covered = np.zeros(shape, bool)
    for left, top, right, bottom in np.rint(boxes * np.tile(shape[::-1], 2)).astype(int):
        is_covered[top:bottom, left:right] = True
    assert tiles.shape[1:] == (64, 64, 3)
    assert is_covered.mean() > 0.75


def test_normalise_stain_reduces_difference_between_stainings():
    restained = (230 * (RGB / 255) ** [1.4, 0.8, 1.1]).astype(np.uint8)
    before = np.abs(RGB.astype(int) - restained).mean()
    after = np.abs(normalise_stain(RGB).astype(int) - normalise_stain(restained)).mean()
    assert after < before / 8


@needs_pytorch
@pytest.mark.parametrize("architecture", ["test_vit", "test_resnet", "test_convnext"])
def test_embedding_accepts_any_timm_architecture(architecture, tmp_path):
    model = save_small_encoder(tmp_path, architecture)
    features = embed_image(RGB, 0.5, model=model, tile=96, pixel_sizes=[1])
    assert len(features) > 60
    assert features.notna().all()
    assert features.index[0] == "embedding at 1 um #1"


@needs_pytorch
def test_default_embedding_depends_on_physical_scale():
    reference = embed_image(RGB, 0.5, pixel_sizes=[1])
    assert len(reference) == 4 * 384
    upsampled = RGB.repeat(2, 0).repeat(2, 1)
    correct_scale = embed_image(upsampled, 0.25, pixel_sizes=[1])
    wrong_scale = embed_image(upsampled, 0.5, pixel_sizes=[1])
    assert np.linalg.norm(correct_scale - reference) < np.linalg.norm(wrong_scale - reference) / 4


@needs_pytorch
@pytest.mark.slow
def test_tissue_recipe_maps_tiles_and_verifies_weights(study, tmp_path):
    settings = {
        "embedding.model": save_small_encoder(tmp_path / "encoder"),
        "embedding.tile": 48,
        "embedding.pixel_sizes": [0.45],
    }
    trained = pfm.train(
        study / "images", tmp_path / "a", recipe="tissue", settings=settings, folds=3
    )
    assert trained.metrics["auc"][0] > 0.9
    assert trained.tiles["image"].nunique() == 12
    assert "map of tiles" in trained.report.read_text("utf-8")
    assert any("takes it to be 0.45 µm" in notice for notice in trained.notices)

    halves = [generate_tissue_field(40, atypia=atypia, shape=(96, 96))[0] for atypia in (0, 2)]
    shutil.move(tmp_path / "encoder", tmp_path / "moved")
    with pytest.raises(pfm.PyfijimorphError, match="does not exist"):
        pfm.predict(trained.folder, [np.hstack(halves)], tmp_path / "b")

    # A tile's evidence depends on that tile alone, so swapping the halves swaps the evidence.
    settings = {"embedding.model": str(tmp_path / "moved")}
    images = [np.hstack(halves), np.hstack(halves[::-1])]
    tiles = pfm.predict(trained.folder, images, tmp_path / "b", settings=settings).tiles
    evidence = tiles.sort_values(["image", "left", "top"])["evidence(malignant)"]
    original, swapped = evidence.to_numpy().reshape(2, 2, 4)
    assert np.ptp(original) > 0.1
    np.testing.assert_allclose(original, swapped[::-1], atol=0.02)

    save_small_encoder(tmp_path / "moved", seed=1)
    with pytest.raises(pfm.PyfijimorphError, match="not those that trained"):
        pfm.predict(trained.folder, [RGB], tmp_path / "c", settings=settings)


@needs_pytorch
@pytest.mark.slow
def test_mass_recipe_embeds_each_position(tmp_path):
    images = {f"film{seed}": generate_discs(seed, 60, 200)[0] for seed in range(2)}
    sheet = pd.DataFrame(
        {"image": ["film0", "film0", "film1"], "x": [25, 90, 60], "y": [25, 30, 70]}
    )
    settings = {
        "mass.radius": 12,
        "mass_embedding.model": save_small_encoder(tmp_path / "encoder"),
        "mass_embedding.tile": 64,
    }
    result = pfm.run(images, tmp_path / "out", recipe="mass", labels=sheet, settings=settings)
    assert result.features["embedding to 2 radii #1"].nunique() == 3
    assert "compactness" in result.features


@needs_pytorch
def test_embedding_never_loads_pickled_weights(tmp_path):
    model = save_small_encoder(tmp_path)
    config = {"architecture": "test_vit", "model_args": {"checkpoint_path": "absent.pth"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert len(embed_image(RGB, 0.5, model=model, tile=96))
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(pfm.PyfijimorphError, match="only safetensors"):
        embed_image(RGB, 0.5, model=model)


def test_embedding_without_extra_reports_install_command(study, tmp_path, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda name: None)
    with pytest.raises(pfm.PyfijimorphError, match=r'pip install "\.\[cnn\]"'):
        pfm.run(study / "images", tmp_path / "out", recipe="tissue")
    assert not (tmp_path / "out").exists()
