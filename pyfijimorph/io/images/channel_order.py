"""A view of a `Plane` with its channels in another order."""

from collections.abc import Sequence
from dataclasses import replace

from pyfijimorph.core.arrays import Array, Window
from pyfijimorph.io.images.planes import Plane


def reorder_channels(plane: Plane, order: Sequence[int]) -> Plane:
    """Return `plane` with its named channels permuted.

    Args:
        plane: A plane with `channel_names`. An RGB triple counts as one channel.
        order: The zero-based indices of its channels, in the new order. Empty for no change.
    """
    if not order:
        return plane
    width = 3 if plane.is_rgb else 1
    samples = [width * index + offset for index in order for offset in range(width)]
    samples += range(len(samples), plane.sample_count)  # alpha stays last

    def decode_reordered(level: int, window: Window | None) -> Array:
        return plane.decode(level, window)[..., samples]

    names = tuple(plane.channel_names[index] for index in order)
    return replace(plane, decode=decode_reordered, channel_names=names)
