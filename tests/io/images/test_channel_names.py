"""Tests of channel names: reading them, and selecting a channel by name."""

import numpy as np
import pytest
import tifffile

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError

STACK = np.random.default_rng(0).integers(0, 4096, (2, 2, 8, 10), np.uint16)


@pytest.mark.parametrize(
    ("options", "metadata", "expected"),
    [
        ({"ome": True}, {"Channel": {"Name": ["DAPI", "γH2AX"]}}, ("DAPI", "γH2AX")),
        ({"ome": True}, {"Channel": {"Name": ["A", "a"]}}, ("A", "a C2")),
        ({"ome": True}, {}, ()),
        ({"imagej": True}, {"Labels": ["DAPI", "Cy5.5"] * 2}, ("DAPI", "Cy5.5")),
        ({"imagej": True}, {"Labels": ["c:1/2 - a", "c:2/2 - a"] * 2}, ()),
        ({"imagej": True}, {"Labels": ["a_1.tif", "a_2.tif"] * 2}, ()),
        ({"imagej": True}, {"Labels": list("abcd")}, ()),
    ],
)
def test_read_image_returns_channel_names(tmp_path, options, metadata, expected):
    tifffile.imwrite(tmp_path / "a.tif", STACK, **options, metadata={"axes": "ZCYX", **metadata})
    assert pfm.read_image(tmp_path / "a.tif", plane=2).channel_names == expected


def test_channel_selects_by_name_and_lists_names_in_errors():
    image = pfm.Image(np.moveaxis(STACK[0], 0, 2), channel_names=("DAPI", "Red"))
    np.testing.assert_array_equal(image.channel("dapi"), STACK[0, 0])
    np.testing.assert_array_equal(image.channel("red"), STACK[0, 1])
    with pytest.raises(InputError, match="no channel named 'GFP'; its channels are DAPI, Red"):
        image.channel("GFP")
    with pytest.raises(InputError, match=r"2 channels \(DAPI, Red\); choose"):
        image.channel(None)
    with pytest.raises(InputError, match="unnamed"):
        pfm.Image(STACK[0, 0]).channel("DAPI")
