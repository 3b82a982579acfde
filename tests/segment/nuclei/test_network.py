import os

import numpy as np
import pytest

import pyfijimorph as pfm
from pyfijimorph.core.arrays import rescale_image, resize_labels
from pyfijimorph.recipes.models import load_model
from pyfijimorph.segment.nuclei import augmentation, instances, network, zoom
from pyfijimorph.segment.nuclei.preprocessing import prepare_network_input
from pyfijimorph.segment.nuclei.targets import compute_target_maps
from pyfijimorph.segment.nuclei.weights import NetworkWeights
from pyfijimorph.segment.scores import score_segmentation
from pyfijimorph.segment.synthetic import (
    generate_fluorescence_field,
    generate_ihc_section,
    generate_tissue_field,
)
from tests.helpers import needs_pytorch, run_python

HE_IMAGE, HE_LABELS = generate_tissue_field(2, atypia=1)
CHANNELS, DAPI_LABELS = generate_fluorescence_field(3)
DAPI = CHANNELS[..., 0]
DAPI_RGB = np.dstack([0 * DAPI, 0 * DAPI, DAPI // 16]).astype(np.uint8)
STAINS = {
    "H&E": (HE_IMAGE, HE_LABELS),
    "dark H&E": ((255 * (HE_IMAGE / 255) ** 2.2).astype(np.uint8), HE_LABELS),
    "faded H&E": ((255 * (HE_IMAGE / 255) ** 0.4).astype(np.uint8), HE_LABELS),
    "grey H&E": (HE_IMAGE[..., 0], HE_LABELS),
    "Ki-67": generate_ihc_section(1, positive=0.6)[:2],
    "DAPI": (DAPI, DAPI_LABELS),
    "dim 8-bit DAPI": ((DAPI // 64).astype(np.uint8), DAPI_LABELS),
    "DAPI as floats": (DAPI / 4095, DAPI_LABELS),
    "DAPI in blue": (DAPI_RGB, DAPI_LABELS),
}


@pytest.mark.parametrize("stain", STAINS)
def test_find_nuclei_segments_every_stain(stain):
    image, truth = STAINS[stain]
    scores = score_segmentation(pfm.find_nuclei(image), [truth])
    assert scores["aji"] > 0.75 and scores["object_f1"] > 0.93


@pytest.mark.parametrize("shape", [(7, 9, 3), (300, 300, 3), (300, 300), (1, 1)])
@pytest.mark.parametrize("level", [10, 240])
def test_find_nuclei_returns_no_labels_for_noise(shape, level):
    noise = np.random.default_rng(0).normal(level, 2, shape).astype(np.uint8)
    assert not pfm.find_nuclei(noise).any()


def test_predict_maps_is_independent_of_tile_shape(monkeypatch):
    expected = load_model("network", None).predict_maps(HE_IMAGE)
    monkeypatch.setattr(network, "_TILE_SHAPE", (160, 208))
    np.testing.assert_allclose(
        load_model("network", None).predict_maps(HE_IMAGE), expected, atol=1e-3
    )


@pytest.mark.parametrize(("scale", "expected"), [(1, 1), (0.5, 2), (0.25, 4), (2.4, 0.5)])
def test_estimate_zoom_compensates_for_scale(scale, expected):
    fields = [rescale_image(generate_tissue_field(seed, atypia=1)[0], scale) for seed in range(3)]
    probes = [zoom.probe_zooms(load_model("network", None), rgb) for rgb in fields]
    assert zoom.estimate_zoom(probes) == expected


@pytest.mark.parametrize(
    ("diameters", "expected"),
    [
        ((20, 28, 30), 1),
        ((30, 40, 44), 1),
        ((13, 14, 90), 1),
        ((8, 10, 30), 2),
        ((30, 56, 60), 0.5),
    ],
)
def test_estimate_zoom_keeps_1_over_a_wide_range_of_median_diameters(diameters, expected):
    probes = [
        [
            (10_000, 1000, 300, [round(np.pi * (factor * diameter / 2) ** 2)])
            for factor in zoom.ZOOMS
        ]
        for diameter in diameters
    ]
    assert zoom.estimate_zoom(probes) == expected


def test_label_from_offsets_discards_objects_with_low_peak_distance():
    labels = np.zeros((20, 40), int)
    labels[4:16, 4:16] = 1
    labels[4:16, 24:36] = 2
    maps = compute_target_maps(labels)
    maps[0] -= 0.5
    maps[1] = np.where(labels == 1, 2, -2)  # logits of 0.88 and 0.12
    np.testing.assert_array_equal(instances.label_from_offsets(maps) > 0, labels > 0)
    filtered = instances.label_from_offsets(maps, min_peak_distance=0.3)
    np.testing.assert_array_equal(filtered > 0, labels == 1)


def test_find_nuclei_derives_zoom_from_pixel_size():
    small = rescale_image(HE_IMAGE, 0.3)
    labels = pfm.find_nuclei(small, pixel_size=1)
    assert score_segmentation(labels, [resize_labels(HE_LABELS, small.shape[:2])])["dice"] > 0.55


@pytest.mark.parametrize("seed", range(5))
def test_label_from_offsets_splits_touching_nuclei(seed):
    rng = np.random.default_rng(seed)
    y, x = np.indices((96, 96))
    centres = np.mgrid[8:96:16, 8:96:16].reshape(2, -1).T + rng.uniform(-3, 3, (36, 2))
    distances = np.array([np.hypot(y - row, x - column) for row, column in centres])
    labels = (distances.argmin(axis=0) + 1) * (distances.min(axis=0) < 10)
    maps = compute_target_maps(labels)
    maps[0] -= 0.5
    scores = score_segmentation(instances.label_from_offsets(maps), [labels])
    assert scores["dice"] == scores["object_f1"] == 1 and scores["aji"] > 0.85


@pytest.mark.parametrize("seed", range(8))
def test_sample_random_crop_keeps_labels_aligned(seed):
    rng = np.random.default_rng(seed)
    mask_rgb = np.dstack([HE_LABELS > 0] * 3) * np.uint8(255)
    rgb, labels = augmentation.sample_random_crop(
        mask_rgb, HE_LABELS, 96, 2 ** rng.uniform(-2, 1), rng
    )
    assert ((rgb[..., 0] > 127) != (labels > 0)).mean() < 0.01
    assert augmentation.augment_camera(rgb / 255, rng).shape == rgb.shape


def test_bundled_weights_credit_their_training_data():
    weights = load_model("network", None).weights
    assert all(word in weights.credit for word in ("TNBC", "CoNSeP", "Data Science Bowl", "CC BY"))
    assert NetworkWeights.from_bytes(weights.to_bytes(), "copy")[1:] == weights[1:]


def test_inference_imports_no_pytorch_and_writes_no_telemetry_id(tmp_path):
    code = (
        "import sys, numpy, pyfijimorph; pyfijimorph.find_nuclei(numpy.eye(40))\n"
        "print('torch' in sys.modules)"
    )
    environment = {
        key: value for key, value in os.environ.items() if not key.startswith(("ORT", "XDG"))
    }
    assert run_python(code, env=environment | {"HOME": str(tmp_path)}) == "False\n"
    assert not [path for path in tmp_path.rglob("*") if "onnx" in str(path).lower()]


@needs_pytorch
def test_unet_matches_onnx_runtime():
    import torch

    from pyfijimorph.segment.nuclei.training import UNet

    bundled = load_model("network", None)
    image = HE_IMAGE[:64, :96]
    torch_maps = (
        UNet.from_arrays(bundled.weights.arrays)(torch.tensor(image[None]))[0].detach().numpy()
    )
    np.testing.assert_allclose(bundled.predict_maps(image), torch_maps, atol=1e-3)


def test_prepare_network_input_treats_mostly_unscanned_section_as_bright_field():
    assert not prepare_network_input(
        np.pad(HE_IMAGE[:, :40], ((0, 0), (0, 760), (0, 0)))
    ).is_fluorescence
