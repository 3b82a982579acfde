"""Channel extraction."""

import numpy as np

from pyfijimorph.segment.channels import extract_channel


def test_extract_channel_converts_primary_colours_and_grey():
    rgb = np.array([[[255, 0, 0], [0, 255, 0], [0, 0, 255], [90, 90, 90]]], np.uint8)
    expected = {
        "cyan": [0, 255, 255, 165],
        "hue": [0, 85, 170, 0],
        "saturation": [255, 255, 255, 0],
        "intensity": [85, 85, 85, 90],
    }
    assert {name: extract_channel(rgb, name)[0].tolist() for name in expected} == expected
