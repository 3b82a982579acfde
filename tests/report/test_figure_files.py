"""Figures that are saved as files."""

from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

from pyfijimorph.io.discovery import find_images
from pyfijimorph.io.figures import FIGURE_METADATA
from pyfijimorph.report.page import encode_figure
from tests.helpers import save_image


def test_svg_with_control_character_is_well_formed():
    figure = Figure()
    figure.text(0, 0, "x\x01y\uffff")
    assert "x\ufffdy\ufffd" in ElementTree.fromstring(encode_figure(figure, "svg")).itertext()


def test_find_images_skips_saved_figure(tmp_path):
    save_image(tmp_path / "a.png", np.zeros((4, 4), np.uint8))
    (tmp_path / "b.png").write_bytes(encode_figure(Figure(), "png", metadata=FIGURE_METADATA))
    assert list(find_images(tmp_path)) == ["a.png"]
