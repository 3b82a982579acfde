"""The U-Net as a PyTorch module, with its loss, optimiser and training loop."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from pyfijimorph.core.arrays import Array
from pyfijimorph.segment.nuclei import architecture

LayerShapes = Mapping[str, tuple[int, int, int]]  # input channels, output channels, kernel size

_WARMUP_STEPS = 30


class UNet(nn.Module):
    """The trainable form of the network."""

    def __init__(self, shapes: LayerShapes, *, batch_norm: bool) -> None:
        """Create randomly initialised layers. Training from scratch requires `batch_norm`."""
        super().__init__()
        self.convolutions = nn.ModuleDict()
        self.norms = nn.ModuleDict()
        for name, (input_channels, output_channels, kernel_size) in shapes.items():
            self.convolutions[name] = nn.Conv2d(
                input_channels,
                output_channels,
                kernel_size,
                architecture.get_stride(name),
                architecture.get_padding(kernel_size),
            )
            if batch_norm and name != architecture.HEAD:
                self.norms[name] = nn.BatchNorm2d(output_channels)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> "UNet":
        """Create a module, without batch normalisation, from `NetworkWeights.arrays`."""
        shapes = {
            name.removesuffix(".weight"): (array.shape[1], array.shape[0], array.shape[2])
            for name, array in arrays.items()
            if name.endswith(".weight")
        }
        unet = cls(shapes, batch_norm=False)
        state = {name: torch.tensor(array) for name, array in arrays.items()}
        unet.convolutions.load_state_dict(state)
        return unet

    def export_arrays(self) -> dict[str, Array]:
        """Return the weights and biases, with any batch normalisation folded into them."""
        self.eval()
        fused = nn.ModuleDict(dict(self.convolutions.items()))
        for name, norm in self.norms.items():
            fused[name] = nn.utils.fuse_conv_bn_eval(fused[name], norm)  # type: ignore[type-var, arg-type]
        return {
            name: tensor.contiguous().numpy().copy() for name, tensor in fused.state_dict().items()
        }

    def forward(self, rgb: Tensor) -> Tensor:
        """Map (N, H, W, 3) uint8 images to (N, maps, H, W) float32."""
        x = rgb.permute(0, 3, 1, 2) * architecture.INPUT_GAIN + architecture.INPUT_OFFSET
        with torch.autocast(x.device.type, torch.bfloat16, enabled=x.is_cuda):
            blocks = architecture.apply_unet(
                x, list(self.convolutions), self._convolve, _add_upsampled
            )
        return functional.pixel_shuffle(blocks.contiguous(), 2).float()

    def _convolve(self, name: str, x: Tensor) -> Tensor:
        x = self.convolutions[name](x)
        if name in self.norms:
            x = self.norms[name](x)
        return x if name == architecture.HEAD else x.relu_()


def _add_upsampled(coarse: Tensor, fine: Tensor) -> Tensor:
    return fine + functional.interpolate(coarse, scale_factor=2.0).to(fine.dtype)


def compute_loss(maps: Tensor, targets: Tensor) -> Tensor:
    """Return the sum of the cross-entropy, Dice and offset losses of (N, 4, H, W) `maps`."""
    foreground = targets[:, 0]
    cross_entropy = functional.binary_cross_entropy_with_logits(maps[:, 0], foreground)
    cross_entropy += 2 * functional.binary_cross_entropy_with_logits(maps[:, 1], targets[:, 1])
    probability = maps[:, 0].sigmoid()
    dice = (2 * (probability * foreground).sum() + 1) / (probability.sum() + foreground.sum() + 1)
    offset_loss = functional.smooth_l1_loss(maps[:, 2:], targets[:, 2:], reduction="none", beta=0.2)
    return cross_entropy + 1 - dice + 4 * (offset_loss * foreground[:, None]).mean()


class Muon(torch.optim.Optimizer):
    """Nesterov momentum with orthogonalised updates (Jordan et al., 2024).

    `torch.optim.Muon` rejects convolution kernels, and uses bfloat16, which most CPUs emulate.
    """

    def __init__(self, kernels: Iterable[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Update every kernel from its gradient."""
        (group,) = self.param_groups
        for kernel in group["params"]:
            if kernel not in self.state:
                self.state[kernel]["momentum"] = torch.zeros_like(kernel)
            momentum = self.state[kernel]["momentum"]
            update = kernel.grad.lerp(momentum.lerp_(kernel.grad, 0.07), 0.93).flatten(1)
            update = update / (update.norm() + 1e-9)
            for _ in range(5):  # Newton-Schulz iteration
                gram = update @ update.T
                polynomial = gram.addmm(gram, gram, beta=-4.775, alpha=2.0315)
                update = update.addmm(polynomial, update, beta=3.4445)
            kernel.mul_(1 - group["lr"] * group["weight_decay"])
            kernel.sub_(update.view(kernel.shape), alpha=group["lr"])


def train_unet(
    unet: UNet,
    batches: Iterable[tuple[Array | Tensor, Array | Tensor]],
    step_count: int,
    learning_rate: float,
    loss_function: Callable[[Tensor, Tensor], Tensor] = compute_loss,
) -> Iterator[Tensor]:
    """Train `unet` in place, one step for each batch.

    Args:
        unet: The module to train.
        batches: (N, H, W, 3) uint8 images with their (N, 4, H, W) float32 target maps, on
            the device of `unet`.
        step_count: The number of steps, over which the learning rate decays linearly to 0.
        learning_rate: The peak learning rate of the hidden kernels.
        loss_function: Takes the predicted maps and the targets.

    Yields:
        The loss of each step, as a scalar on the device, so that a GPU is not synchronised.
    """
    hidden_kernels = [
        layer.weight for name, layer in unet.convolutions.items() if name != architecture.HEAD
    ]
    other_parameters = [
        parameter
        for parameter in unet.parameters()
        if not any(parameter is kernel for kernel in hidden_kernels)
    ]
    optimisers = [
        Muon(hidden_kernels, learning_rate, weight_decay=0.02),  # type: ignore[arg-type]
        torch.optim.Adam(other_parameters, learning_rate / 4),
    ]
    schedulers = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: min(step / _WARMUP_STEPS, 1 - step / step_count)
        )
        for optimiser in optimisers
    ]
    unet.train()
    for _, (rgb, targets) in zip(range(step_count), batches, strict=False):
        unet.zero_grad()
        loss = loss_function(unet(torch.as_tensor(rgb)), torch.as_tensor(targets))
        loss.backward()
        for optimiser, scheduler in zip(optimisers, schedulers, strict=True):
            optimiser.step()
            scheduler.step()
        yield loss.detach()
