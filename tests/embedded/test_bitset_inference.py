"""Bitset inference against exact inference, on random forests."""

import numpy as np
import pytest

from pyfijimorph.embedded.bitset_inference import UNDECIDED, predict_quantized
from pyfijimorph.embedded.exact_inference import predict_probabilities
from pyfijimorph.embedded.model_file import LEAF, Forest
from pyfijimorph.embedded.quantized_forest import compute_ranks, quantize_forest

FEATURE_COUNT = 5
FEATURE_VALUES = np.arange(10.0)


def generate_forest(rng, class_count):
    roots = []
    nodes = []
    for _ in range(rng.integers(1, 40)):
        roots.append(len(nodes))
        tree_size = 1
        while len(nodes) - roots[-1] < tree_size:
            if tree_size < 60 and rng.random() < 0.7:
                feature = rng.integers(FEATURE_COUNT)
                threshold = rng.integers(20) / 2
                nodes.append((feature, threshold, roots[-1] + tree_size, [0] * class_count))
                tree_size += 2
            else:
                votes = rng.choice([0, 0, 1, 2, rng.uniform(0, 6)], class_count)
                nodes.append((LEAF, 0.0, 0, list(votes)))
    return Forest(np.array(roots), *map(np.array, zip(*nodes, strict=True)))


@pytest.mark.parametrize("seed", range(20))
def test_predict_quantized_equals_exact_inference_where_decided(seed):
    rng = np.random.default_rng(seed)
    forest = generate_forest(rng, rng.integers(2, 5))
    codes = rng.integers(0, len(FEATURE_VALUES), (FEATURE_COUNT, rng.integers(1, 5000)), np.uint16)
    quantized = quantize_forest(forest, FEATURE_COUNT, FEATURE_VALUES if seed % 2 else None)
    rank_lut = compute_ranks(quantized, np.tile(FEATURE_VALUES, (FEATURE_COUNT, 1)))

    actual = predict_quantized(quantized, codes, rank_lut)

    expected = predict_probabilities(forest, codes).argmax(axis=1)
    is_decided = actual != UNDECIDED
    assert is_decided.mean() > 0.3
    np.testing.assert_array_equal(actual[is_decided], expected[is_decided])
