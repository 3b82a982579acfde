"""Matching of channels by name."""

import numpy as np
import pytest

from pyfijimorph.core.errors import InputError
from pyfijimorph.study.channels import resolve_channel_orders


def reorder_names(channel_names, required_names=None):
    orders = resolve_channel_orders(channel_names, required_names)
    return {
        image: [names[index] for index in orders.get(image, range(len(names)))]
        for image, names in channel_names.items()
    }


@pytest.mark.parametrize("seed", range(5))
def test_every_permutation_is_restored_to_required_order(seed):
    rng = np.random.default_rng(seed)
    expected = ["DAPI", "GFP", "RFP", "Cy5"]
    channel_names = {str(index): rng.permutation(expected).tolist() for index in range(6)}
    assert reorder_names(channel_names, expected) == dict.fromkeys(channel_names, expected)


def test_most_frequent_order_is_reference_and_case_is_ignored():
    channel_names = {"a": ["gfp", "dapi"], "b": ["DAPI", "GFP"], "c": ["DAPI", "GFP"], "d": []}
    assert resolve_channel_orders(channel_names, None) == {"a": (1, 0)}
    assert resolve_channel_orders(channel_names, []) == {}


def test_channels_outside_reference_fill_remaining_indices():
    actual = reorder_names(
        {"a": ["DAPI", "GFP"], "b": ["RFP", "DAPI"], "c": ["RFP", "GFP", "DAPI"]}
    )
    assert actual == {"a": ["DAPI", "GFP"], "b": ["DAPI", "RFP"], "c": ["DAPI", "GFP", "RFP"]}


@pytest.mark.parametrize(
    ("names", "required_names"), [(["DAPI", "Cy5"], None), (["DAPI", "GFP"], ["DAPI", "RFP"])]
)
def test_missing_channel_is_rejected(names, required_names):
    with pytest.raises(InputError, match=r"don't match.*input\.channel_names"):
        resolve_channel_orders({"a": ["DAPI", "GFP", "Cy5"], "b": names}, required_names)
