"""Hybrid segmentation of synthetic smears."""

from typing import get_args

import numpy as np
import pytest

from pyfijimorph.segment.hybrid import ClusteringMethod, segment_hybrid
from pyfijimorph.segment.scores import score_segmentation
from pyfijimorph.segment.synthetic import generate_smear


@pytest.mark.parametrize("clustering", get_args(ClusteringMethod))
def test_segment_hybrid_finds_nuclei_but_not_red_cells(clustering):
    for seed in range(4):
        rgb, truth = generate_smear(seed, radius=8 + 2 * seed)
        assert score_segmentation(segment_hybrid(rgb, clustering, 61, 8), [truth])["dice"] > 0.85
    assert not segment_hybrid(np.full_like(rgb, 200), clustering, 61, 8).any()
