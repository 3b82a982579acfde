"""Random-forest inference by tree traversal, with Weka's exact arithmetic."""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.jit import compile_kernel
from pyfijimorph.embedded.model_file import LEAF, Forest


def predict_probabilities(forest: Forest, values: Array) -> Array:
    """Traverse every tree of `forest`, and normalise the summed leaf votes.

    Args:
        forest: The trees.
        values: (features, pixels) feature values.

    Returns:
        (pixels, classes) float64. A pixel that receives no votes has a row of zeros.
    """
    vote_sums = _sum_votes(*forest, np.ascontiguousarray(values.T, np.float64))
    totals = np.cumsum(vote_sums, axis=1)[:, -1:]
    return np.divide(vote_sums, totals, out=vote_sums, where=totals > 0)


@compile_kernel
def _sum_votes(
    roots: Array, feature: Array, threshold: Array, left: Array, votes: Array, pixels: Array
) -> Array:
    """Return the (pixels, classes) vote sums for the (pixels, features) array `pixels`."""
    vote_sums = np.zeros((len(pixels), votes.shape[1]))
    current_nodes = np.empty(len(pixels), np.uint32)
    active_pixels = np.empty(len(pixels), np.uint32)  # those that haven't reached a leaf
    for root in roots:
        # All pixels descend one level per pass, so the CPU overlaps their memory accesses.
        current_nodes[:] = root
        active_pixels[:] = np.arange(len(pixels))
        active_count = 0 if feature[root] == LEAF else len(pixels)
        while active_count:
            previous_count = active_count
            active_count = 0
            for i in range(previous_count):
                pixel = active_pixels[i]
                node = current_nodes[pixel]
                current_nodes[pixel] = left[node] + (
                    pixels[pixel, np.uint32(feature[node])] >= threshold[node]
                )
                active_pixels[np.uint32(active_count)] = pixel
                active_count += feature[current_nodes[pixel]] != LEAF
        for pixel in range(len(pixels)):
            for class_index in range(votes.shape[1]):
                vote_sums[pixel, class_index] += votes[current_nodes[pixel], class_index]
    return vote_sums
