"""Conversion of a random forest to the integer form that `bitset_inference` evaluates.

Three transformations are applied:

1. Thresholds are sorted into one table, and a split stores an index into it. A feature value is
   replaced by its *rank*, the index of the first threshold above it. Comparing a rank with an
   index gives exactly the result of comparing the value with the threshold.
2. Leaf votes are scaled and rounded to `VOTE_BITS`-bit integers. The accumulated rounding error is
   bounded, so a class that leads by `min_margin` also wins with exact arithmetic.
3. The leaves of a tree that have equal quantized votes are merged into one *leaf group*.
"""

from typing import NamedTuple

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.model_file import LEAF, Forest

VOTE_BITS = 9
FEATURE, THRESHOLD_INDEX, LEFT, RIGHT = range(4)  # columns of QuantizedForest.nodes
u32 = np.uint32


class QuantizedForest(NamedTuple):
    """A forest with indexed thresholds, integer votes and merged leaves.

    Attributes:
        thresholds: Per feature, its distinct thresholds in ascending order between -inf and +inf.
        feature_offsets: (features + 1,) start of every feature in `thresholds`.
        roots: (trees,) node indices.
        nodes: (nodes, 4) uint32: all leaf groups, then all splits. Both children of a leaf group
            are the group itself.
        leaf_group_count: Number of leaf groups.
        vote_groups: Concatenated lists, one per (tree, class, bit), of the leaf groups whose
            quantized vote has that bit set.
        vote_offsets: Start of every list in `vote_groups`, then the total length (CSR layout).
        class_count: Number of classes.
        min_margin: Smallest lead, in quantized votes, that rounding error can't account for.
    """

    thresholds: Array
    feature_offsets: Array
    roots: Array
    nodes: Array
    leaf_group_count: int
    vote_groups: Array
    vote_offsets: Array
    class_count: int
    min_margin: int


def quantize_forest(
    forest: Forest, feature_count: int, possible_values: Array | None = None
) -> QuantizedForest:
    """Convert `forest` for bitset inference.

    Args:
        forest: The trees.
        feature_count: Number of input features.
        possible_values: The sorted values that features can take, if they are discrete.
            Thresholds that partition these values identically are merged.
    """
    splits = np.flatnonzero(forest.feature != LEAF)
    leaves = np.flatnonzero(forest.feature == LEAF)
    thresholds = forest.threshold[splits]
    if possible_values is not None:
        value_indices = np.searchsorted(possible_values, thresholds)
        thresholds = np.append(possible_values, np.inf)[value_indices]
    # Complex numbers sort by real and then imaginary part, that is by (feature, threshold).
    keys = np.r_[forest.feature[splits], np.tile(np.arange(feature_count), 2)].astype(complex)
    keys.imag = np.r_[thresholds, np.repeat([-np.inf, np.inf], feature_count)]
    unique_keys, threshold_indices = np.unique(keys, return_inverse=True)

    votes, min_margin = _quantize_votes(forest)
    leaf_trees = np.searchsorted(forest.roots, leaves, "right") - 1
    leaf_groups, group_indices = _group_leaves(leaf_trees, votes[leaves])
    new_indices = np.empty(len(forest.feature), u32)
    new_indices[leaves] = group_indices
    new_indices[splits] = len(leaf_groups) + np.arange(len(splits))
    left = forest.left[splits]
    group_nodes = np.outer(np.arange(len(leaf_groups)), [0, 0, 1, 1])
    split_nodes = np.c_[
        forest.feature[splits],
        threshold_indices[: len(splits)],
        new_indices[left],
        new_indices[left + 1],
    ]

    class_count = votes.shape[1]
    group, class_index, bit = np.nonzero(leaf_groups[:, 1:, None] >> np.arange(VOTE_BITS) & 1)
    list_indices = (leaf_groups[group, 0] * class_count + class_index) * VOTE_BITS + bit
    list_sizes = np.bincount(list_indices, minlength=len(forest.roots) * class_count * VOTE_BITS)
    return QuantizedForest(
        thresholds=unique_keys.imag.copy(),
        feature_offsets=np.searchsorted(unique_keys.real, np.arange(feature_count + 1)),
        roots=new_indices[forest.roots],
        nodes=np.r_[group_nodes, split_nodes].astype(u32),
        leaf_group_count=len(leaf_groups),
        vote_groups=group[np.argsort(list_indices, kind="stable")].astype(u32),
        vote_offsets=np.r_[0, list_sizes.cumsum()].astype(u32),
        class_count=class_count,
        min_margin=min_margin,
    )


def _quantize_votes(forest: Forest) -> tuple[Array, int]:
    """Return the (nodes, classes) integer votes of `forest`, and `min_margin`."""
    # Subtracting the same amount from every class changes no margin. With a power-of-two scale,
    # the most frequent votes (1, 2, 3) are represented exactly and have few bits set.
    votes = forest.votes - forest.votes.min(axis=1, keepdims=True)
    scaled = votes * 2 ** np.floor(np.log2((2**VOTE_BITS - 1) / (votes.max() or 1)))
    rounded = np.rint(scaled).astype(int)
    max_error = np.maximum.reduceat(np.ptp(rounded - scaled, axis=1), forest.roots).sum()
    return rounded, int(max_error + 1e-3) + 1


def _group_leaves(tree_indices: Array, votes: Array) -> tuple[Array, Array]:
    """Return the unique (tree index, *votes) rows, and every leaf's index into them.

    Columns are merged one at a time, because `np.unique(axis=0)` is slow.
    """
    group_indices = tree_indices
    for column in votes.T:
        _, first_leaves, group_indices = np.unique(
            group_indices << VOTE_BITS | column, return_index=True, return_inverse=True
        )
    return np.c_[tree_indices[first_leaves], votes[first_leaves]], group_indices


def compute_ranks(forest: QuantizedForest, values: Array) -> Array:
    """Replace the (features, n) `values` by the index of the first threshold above each value."""
    offsets = forest.feature_offsets
    ranks = np.empty(values.shape, np.uint16 if offsets[-1] < 2**16 else u32)
    for feature, row in enumerate(values):
        thresholds = forest.thresholds[offsets[feature] : offsets[feature + 1] - 1]
        ranks[feature] = offsets[feature] + np.searchsorted(thresholds, row, side="right")
    return ranks
