import importlib

import numpy as np

from pyfijimorph.recipes.models import load_model
from pyfijimorph.segment.synthetic import generate_fluorescence_field, generate_tissue_field
from tests.helpers import ROOT, needs_pytorch


@needs_pytorch
def test_train_network_continues_from_initial_weights(monkeypatch):
    import torch

    monkeypatch.syspath_prepend(ROOT / "training")
    script = importlib.import_module("train_network")
    rgb, rgb_labels = generate_tissue_field(1, atypia=1, shape=(160, 192))
    channels, channel_labels = generate_fluorescence_field(1)
    images = [
        script.LabelledImage("tnbc", "training", "a", rgb, rgb_labels, ["a"]),
        script.LabelledImage(
            script.FLUORESCENCE, "training", "b", channels[..., 0], channel_labels, ["b"]
        ),
    ]
    initial = load_model("network", None).weights
    try:
        trained = script.train_network(images, step_count=3, batch_size=2, initial_weights=initial)
    finally:
        torch.set_flush_denormal(False)
    assert trained.trained_on == ["a", "b", *initial.trained_on]
    for name, array in trained.arrays.items():
        assert 0 < np.abs(array - initial.arrays[name]).max() < 0.01, name
