"""The U-Net's topology, shared by the ONNX Runtime graph and the PyTorch module."""

from collections.abc import Callable, Collection
from typing import TypeVar

Tensor = TypeVar("Tensor")

LEVEL_COUNT = 4
SIZE_MULTIPLE = 2**LEVEL_COUNT  # the input's height and width must be multiples of this
HEAD = "head"  # the only layer without a ReLU; it outputs each map in 2×2 blocks
# The first layer's input is INPUT_GAIN * value + INPUT_OFFSET, for 8-bit values.
INPUT_GAIN = 4 / 255
INPUT_OFFSET = -3.0


def apply_unet(
    x: Tensor,
    layer_names: Collection[str],
    convolve: Callable[[str, Tensor], Tensor],
    add_upsampled: Callable[[Tensor, Tensor], Tensor],
) -> Tensor:
    """Encode `x` down to 1/16 of its size, and decode it up to 1/2.

    Args:
        x: The normalised image.
        layer_names: All layer names. They determine the number of layers at each level.
        convolve: Applies the named layer, with its activation, to a tensor.
        add_upsampled: Upsamples its first argument by 2 and adds it to the second.

    Returns:
        The output of the `HEAD` layer, with four channels for each map.
    """

    def apply_block(prefix: str, x: Tensor) -> Tensor:
        for name in sorted(name for name in layer_names if name.startswith(prefix)):
            x = convolve(name, x)
        return x

    skip_connections = []
    for level in range(LEVEL_COUNT):
        x = apply_block(f"down{level}", convolve(f"enter{level}", x))
        skip_connections.append(x)
    for level in range(LEVEL_COUNT - 1, 0, -1):
        x = add_upsampled(convolve(f"leave{level}", x), skip_connections[level - 1])
        x = apply_block(f"up{level}", x)
    return convolve(HEAD, x)


def get_stride(layer_name: str) -> int:
    """Return 2 for the first layer of each encoder level, and 1 for any other."""
    return 2 if layer_name.startswith("enter") else 1


def get_padding(kernel_size: int) -> int:
    """Return the zero padding for which the output size is the input size over the stride."""
    return (kernel_size - 1) // 2
