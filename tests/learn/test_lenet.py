"""The LeNet learner and its network."""

import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import softmax

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.learn.lenet import LeNetLearner
from tests.helpers import needs_pytorch
from tests.learn.helpers import make_feature_table


def test_lenet_says_how_to_install_it_and_that_it_needs_images(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "torch", None)  # makes torch unimportable
        with pytest.raises(pfm.PyfijimorphError, match=r'pip install "\.\[cnn\]"'):
            LeNetLearner().check_ready()
    monkeypatch.setattr(LeNetLearner, "check_ready", lambda self: None)
    with pytest.raises(InputError, match="which a table or this recipe"):
        pfm.evaluate(make_feature_table(), recipe="clahe-cnn")


def predict_with_numpy(weights, crops):
    """Apply stored LeNet-5 `weights` to channels-last `crops`, without PyTorch."""
    x = crops
    for kernel, bias in weights[:2]:
        x = np.einsum("nyxchw,hwco->nyxo", sliding_window_view(x, (5, 5), (1, 2)), kernel) + bias
        count, height, width, channels = x.shape
        x = x.reshape(count, height // 2, 2, width // 2, 2, channels).max(axis=(2, 4)).clip(0)
    x = x.reshape(len(x), -1)
    for kernel, bias in weights[2:-1]:
        x = (x @ kernel + bias).clip(0)
    kernel, bias = weights[-1]
    return softmax(x @ kernel + bias, axis=1)


@needs_pytorch
def test_lenet5_reads_and_writes_stored_weight_layout():
    from pyfijimorph.learn.lenet_network import LeNet5

    rng = np.random.default_rng(0)
    shapes = [(5, 5, 3, 6), (5, 5, 6, 16), (400, 120), (120, 84), (84, 3)]
    weights = [
        [rng.normal(0, 0.1, size).astype(np.float32) for size in (shape, shape[-1])]
        for shape in shapes
    ]
    crops = rng.normal(size=(5, 32, 32, 3))
    network = LeNet5(weights)
    expected = predict_with_numpy(weights, crops)
    np.testing.assert_allclose(network.predict_proba(crops), expected, atol=1e-5)
    np.testing.assert_equal(network.export_weights(), weights)
