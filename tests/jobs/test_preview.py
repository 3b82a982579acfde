"""Tests of the `preview` job."""

import pytest

import pyfijimorph as pfm
from pyfijimorph.core.errors import InputError
from pyfijimorph.segment.synthetic import generate_tissue_field
from tests.helpers import save_image


def test_preview_shows_each_step_and_overwrites_only_previews(tmp_path):
    image = save_image(tmp_path / "a.png", generate_tissue_field(1, shape=(160, 192))[0])
    for _ in range(2):
        figure = pfm.preview(image, tmp_path / "preview.png", recipe="rats")
    step_names = [axes.get_title().partition(":")[0] for axes in figure.axes]
    assert step_names == ["original", "clahe", "bilateral", "rats", "analyze_particles"]
    with pytest.raises(InputError, match="not an earlier preview"):
        pfm.preview(image, image)
