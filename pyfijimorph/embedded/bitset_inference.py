"""Bit-parallel inference with a quantized forest, many times faster than per-pixel traversal.

Pixels are processed in blocks of `BIT_COUNT`, and a subset of a block is a bitset.

1. Pixels are sorted by their first few branch decisions, so that a block holds similar pixels.
2. For every threshold, the bitset of the pixels below it is precomputed.
3. The block descends the trees breadth-first. At a split, one AND with the threshold's bitset
   partitions the incoming pixels. Empty partitions are pruned, so a block visits only about a
   quarter of the splits.
4. The quantized votes are summed in bit-sliced counters, by a ripple-carry adder over bitsets.
5. If the top class leads by at least `min_margin`, it is also the winner under exact arithmetic.
   The few other pixels are `UNDECIDED`, and the caller passes them to `exact_inference`.

`quantized_forest` defines ranks, leaf groups and `min_margin`.
"""

import numpy as np

from pyfijimorph.core.arrays import Array
from pyfijimorph.embedded.bitset import (
    BIT_COUNT,
    WORD_COUNT,
    create_empty_bitset,
    has_any_bit,
    load_bitset,
    prefetch_bitset,
    store_bitset,
)
from pyfijimorph.embedded.jit import compile_inline, compile_kernel
from pyfijimorph.embedded.quantized_forest import (
    FEATURE,
    LEFT,
    RIGHT,
    THRESHOLD_INDEX,
    VOTE_BITS,
    QuantizedForest,
)

UNDECIDED = 255
_SORT_KEY_TREES = 8
_SORT_KEY_BITS = 16
_TREE_BATCH_SIZE = 16  # the bitsets of more trees would not fit in the CPU cache
_PREFETCH_DISTANCE = 16  # in splits; the threshold bitsets exceed the CPU cache
u32, u64 = np.uint32, np.uint64


def predict_quantized(forest: QuantizedForest, codes: Array, rank_lut: Array) -> Array:
    """Classify the pixels whose winning class is certain despite vote quantization.

    Args:
        forest: The quantized trees.
        codes: (features, pixels) unsigned integers.
        rank_lut: (features, n) ranks. Feature f of pixel p has rank `rank_lut[f, codes[f, p]]`.

    Returns:
        (pixels,) uint8 class indices, with `UNDECIDED` for near-ties.
    """
    sort_keys = _compute_sort_keys(codes, rank_lut, forest.roots, forest.nodes)
    order = np.argsort(sort_keys, kind="stable")
    padded_order = np.pad(order, (0, -len(order) % BIT_COUNT), "edge")  # fills the last block
    vote_sums = _sum_votes(
        _look_up_ranks(padded_order, codes, rank_lut),
        len(forest.thresholds),
        forest.roots,
        forest.nodes,
        forest.leaf_group_count,
        forest.vote_groups,
        forest.vote_offsets,
        forest.class_count,
    )
    classes = np.empty(len(order), np.uint8)
    classes[order] = _select_classes(vote_sums, forest.min_margin)[: len(order)]
    return classes


@compile_kernel
def _compute_sort_keys(codes: Array, rank_lut: Array, roots: Array, nodes: Array) -> Array:
    """Return a uint16 per pixel whose bits are its branch decisions at the top of a few trees."""
    keys = np.zeros(codes.shape[1], np.uint16)
    nodes_by_tree = np.empty((min(_SORT_KEY_TREES, len(roots)), len(keys)), u32)
    for tree in range(len(nodes_by_tree)):
        nodes_by_tree[tree] = roots[tree]
    for bit in range(_SORT_KEY_BITS):
        current_nodes = nodes_by_tree[bit % len(nodes_by_tree)]
        for pixel in range(len(keys)):
            feature = nodes[current_nodes[pixel], FEATURE]
            threshold_index = nodes[current_nodes[pixel], THRESHOLD_INDEX]
            is_right = u32(rank_lut[feature, codes[feature, pixel]] > threshold_index)
            current_nodes[pixel] = nodes[current_nodes[pixel], u32(LEFT) + is_right]
            keys[pixel] = 2 * keys[pixel] + is_right
    return keys


@compile_kernel
def _look_up_ranks(order: Array, codes: Array, rank_lut: Array) -> Array:
    """Return the (features, len(order)) ranks of the pixels listed in `order`."""
    ranks = np.empty((len(codes), len(order)), rank_lut.dtype)
    for feature in range(len(codes)):
        code_row, lut_row, rank_row = codes[feature], rank_lut[feature], ranks[feature]
        for i in range(len(order)):
            rank_row[i] = lut_row[code_row[u32(order[i])]]
    return ranks


@compile_kernel
def _create_bitsets(count: int) -> Array:
    """Allocate `count` uninitialised bitsets, aligned to cache lines."""
    words = np.empty((count + 1) * WORD_COUNT, u64)
    offset = (-np.int64(words.ctypes.data) % (8 * WORD_COUNT)) // 8
    return words[offset : offset + count * WORD_COUNT].reshape(count, WORD_COUNT)


@compile_kernel
def _sum_votes(
    ranks: Array,
    threshold_count: int,
    roots: Array,
    nodes: Array,
    leaf_group_count: int,
    vote_groups: Array,
    vote_offsets: Array,
    class_count: int,
) -> Array:
    """Return every pixel's summed quantized votes: (blocks, classes, BIT_COUNT) int32."""
    counter_bits = VOTE_BITS + int(np.log2(len(roots))) + 1
    vote_sums = np.zeros((ranks.shape[1] // BIT_COUNT, class_count, BIT_COUNT), np.int32)
    threshold_sets = _create_bitsets(threshold_count)
    rank_ranges = np.empty((len(ranks), 2), u32)
    leaf_count = len(nodes) - leaf_group_count + len(roots)
    node_sets = _create_bitsets(leaf_count)
    queues = np.empty((4, leaf_count + _PREFETCH_DISTANCE), u64)
    group_sets = _create_bitsets(leaf_group_count)
    counters = _create_bitsets(class_count * counter_bits)  # one bit-sliced counter per class
    for block in range(len(vote_sums)):
        _fill_threshold_sets(threshold_sets, rank_ranges, ranks, block * BIT_COUNT)
        for group in range(leaf_group_count):
            store_bitset(group_sets, group, create_empty_bitset())
        for first_tree in range(0, len(roots), _TREE_BATCH_SIZE):
            batch_roots = roots[first_tree : first_tree + _TREE_BATCH_SIZE]
            _fill_group_sets(
                group_sets, batch_roots, nodes, threshold_sets, rank_ranges, node_sets, queues
            )
        counters[:] = 0
        for tree, class_index in np.ndindex(len(roots), class_count):
            first_list = (tree * class_count + class_index) * VOTE_BITS
            first_row = class_index * counter_bits
            _add_votes(
                group_sets, vote_groups, vote_offsets, first_list, counters, first_row, counter_bits
            )
        # Transpose the bit-sliced counters into one integer per pixel.
        for class_index, bit, word in np.ndindex(class_count, counter_bits, WORD_COUNT):
            bit_slice = counters[class_index * counter_bits + bit, word]
            sums = vote_sums[block, class_index, 64 * word :]
            for lane in range(64):
                sums[lane] |= ((bit_slice >> u64(lane)) & u64(1)) << u64(bit)
    return vote_sums


@compile_kernel
def _fill_threshold_sets(
    threshold_sets: Array, rank_ranges: Array, ranks: Array, first_pixel: int
) -> None:
    """Store, per threshold, the bitset of the pixels below it in the block at `first_pixel`.

    Only the rows within `rank_ranges[feature]` are written: from the last threshold that no pixel
    is below, to the first threshold that all pixels are below.
    """
    for feature in range(len(ranks)):
        block_ranks = ranks[feature, first_pixel : first_pixel + BIT_COUNT]
        low = high = block_ranks[0]
        for i in range(BIT_COUNT):
            low, high = min(low, block_ranks[i]), max(high, block_ranks[i])
        rank_ranges[feature, 0], rank_ranges[feature, 1] = low - 1, high
        for row in range(low - 1, high + 1):
            store_bitset(threshold_sets, row, create_empty_bitset())
        # Adjacent pixels tend to update the same word, so the inner loop strides by 64 pixels.
        for lane in range(64):
            for word in range(WORD_COUNT):
                threshold_sets[block_ranks[u32(64 * word + lane)], word] |= u64(1) << u64(lane)
        prefix_union = create_empty_bitset()
        for row in range(low, high + 1):
            prefix_union = prefix_union | load_bitset(threshold_sets, row)
            store_bitset(threshold_sets, row, prefix_union)


@compile_kernel
def _fill_group_sets(
    group_sets: Array,
    roots: Array,
    nodes: Array,
    threshold_sets: Array,
    rank_ranges: Array,
    node_sets: Array,
    queues: Array,
) -> None:
    """Traverse the trees at `roots` breadth-first, adding pixels to their leaf group's bitset.

    `node_sets` and `queues` are scratch buffers. A queue entry packs a node index with the row of
    `node_sets` that holds the pixels at that node.

    The queues are filtered without branches, which would be mispredicted: every entry is written
    to both queues, and only the matching queue's length is incremented. The entry of an empty
    bitset is all ones, and matches neither queue.
    """
    frontier, split_queue, leaf_queue = queues[0], queues[1], queues[2]
    threshold_indices = queues[3]
    for tree in range(len(roots)):
        frontier[tree] = _pack_entry(roots[tree], tree)
        node_sets[tree] = ~u64(0)
    frontier_size = u64(len(roots))
    set_count = u64(len(roots))
    leaf_count = u64(0)
    while frontier_size:
        split_count = u64(0)
        for i in range(frontier_size):
            entry = split_queue[split_count] = leaf_queue[leaf_count] = frontier[i]
            split_count += u64(np.int32(entry) >= len(group_sets))
            leaf_count += u64(u32(entry) < len(group_sets))
        for i in range(split_count):
            node = u32(split_queue[i])
            feature = nodes[node, FEATURE]
            threshold_indices[i] = min(
                max(nodes[node, THRESHOLD_INDEX], rank_ranges[feature, 0]), rank_ranges[feature, 1]
            )
        for i in range(split_count):
            # A stale index beyond split_count is harmless, because a prefetch can't fault.
            prefetch_bitset(threshold_sets, threshold_indices[i + u64(_PREFETCH_DISTANCE)])
            node, row = u32(split_queue[i]), split_queue[i] >> u64(32)
            incoming = load_bitset(node_sets, row)
            left = incoming & load_bitset(threshold_sets, threshold_indices[i])
            right = incoming ^ left
            store_bitset(node_sets, row, left)
            store_bitset(node_sets, set_count + i, right)
            left_entry = _pack_entry(nodes[node, LEFT], row)
            frontier[i + i] = left_entry | _mask_unless(has_any_bit(left))
            right_entry = _pack_entry(nodes[node, RIGHT], set_count + i)
            frontier[i + i + u64(1)] = right_entry | _mask_unless(has_any_bit(right))
        frontier_size = split_count + split_count
        set_count = set_count + split_count
    for entry in leaf_queue[:leaf_count]:
        union = load_bitset(group_sets, u32(entry)) | load_bitset(node_sets, entry >> u64(32))
        store_bitset(group_sets, u32(entry), union)


@compile_inline
def _pack_entry(node: int, row: int | np.uint64) -> np.uint64:
    """Pack the bitset index `row` into the high 32 bits, and `node` into the low 32 bits."""
    return u64(row) << u64(32) | u64(node)


@compile_inline
def _mask_unless(condition: bool) -> np.uint64:
    """Return 0 if `condition` is true, else all ones."""
    return u64(condition) - u64(1)


@compile_inline
def _add_votes(
    group_sets: Array,
    vote_groups: Array,
    vote_offsets: Array,
    first_list: int,
    counters: Array,
    first_row: int,
    counter_bits: int,
) -> None:
    """Add one tree's votes for one class to the counter at `first_row`, with a ripple carry."""
    carry = create_empty_bitset()
    for bit in range(counter_bits):
        addend = create_empty_bitset()
        if bit < VOTE_BITS:
            for i in range(vote_offsets[first_list + bit], vote_offsets[first_list + bit + 1]):
                addend = addend | load_bitset(group_sets, vote_groups[i])
        previous = load_bitset(counters, first_row + bit)
        store_bitset(counters, first_row + bit, previous ^ addend ^ carry)
        carry = (previous & addend) | (carry & (previous ^ addend))


@compile_kernel
def _select_classes(vote_sums: Array, min_margin: int) -> Array:
    """Return every pixel's top class, or `UNDECIDED` if its lead is below `min_margin`."""
    classes = np.empty((len(vote_sums), BIT_COUNT), np.uint8)
    for block, pixel in np.ndindex(classes.shape):
        top_class = 0
        best, second = -1, -1
        for class_index in range(vote_sums.shape[1]):
            vote_sum = vote_sums[block, class_index, pixel]
            top_class = class_index if vote_sum > best else top_class
            best, second = max(best, vote_sum), max(second, min(best, vote_sum))
        classes[block, pixel] = top_class if best - second >= min_margin else UNDECIDED
    return classes.ravel()
