"""Matching of channels by name, for a study whose files store them in different orders."""

from collections import Counter
from collections.abc import Mapping, Sequence

from pyfijimorph.core.errors import InputError, format_list
from pyfijimorph.core.normalization import normalize_name
from pyfijimorph.core.notices import add_notice

_OVERRIDE_HINT = "to match channels by position instead, pass --set input.channel_names=[]"


def resolve_channel_orders(
    channel_names: Mapping[str, Sequence[str]], required_names: Sequence[str] | None
) -> dict[str, tuple[int, ...]]:
    """Find the permutations that give each channel name the same number in every image.

    Args:
        channel_names: Each image's channel names in file order; empty if it has none.
        required_names: The order that the recipe sets. If None, it is the most frequent order,
            or the first image's among equally frequent ones. If empty, nothing is reordered.

    Returns:
        For each image that must be reordered, the zero-based file indices in the new order.

    Raises:
        InputError: If a named image lacks one of `required_names`, or has too few channels to
            place one at its common index.
    """
    named_images = {image: tuple(names) for image, names in channel_names.items() if names}
    if not named_images or (required_names is not None and not required_names):
        return {}
    reference = required_names or Counter(named_images.values()).most_common(1)[0][0]
    # Names that the reference lacks follow it, so that they also get one index each.
    indices: dict[str, int] = {}
    for names in (reference, *named_images.values()):
        for name in map(normalize_name, names):
            indices.setdefault(name, len(indices))

    orders = {}
    for image, names in named_images.items():
        keys = list(map(normalize_name, names))
        is_incomplete = not {*map(normalize_name, required_names or ())} <= set(keys)
        is_too_short = any(len(keys) <= indices[key] < len(reference) for key in keys)
        if is_incomplete or is_too_short:
            raise InputError(
                f"{image} has the channels {format_list(names, 20)}, which don't match "
                f"{format_list(reference, 20)}; run it separately or, {_OVERRIDE_HINT}."
            )
        order = _order_channels([indices[key] for key in keys], len(reference))
        if order != tuple(range(len(keys))):
            orders[image] = order
    if orders:
        numbered_names = ", ".join(
            f"{number} is {name}" for number, name in enumerate(reference, 1)
        )
        add_notice(
            f"Channels are matched by name ({numbered_names}), so these images are reordered: "
            f"{format_list(orders)}. Set another order with --set input.channel_names=[...]."
        )
    return orders


def _order_channels(target_indices: list[int], reference_count: int) -> tuple[int, ...]:
    """Put each reference channel at its target index, and the others into the remaining slots."""
    by_target = {target: index for index, target in enumerate(target_indices)}
    extras = (by_target[target] for target in sorted(by_target) if target >= reference_count)
    return tuple(
        by_target[slot] if slot < reference_count and slot in by_target else next(extras)
        for slot in range(len(target_indices))
    )
