"""Dense primitives that have a faster form on a CPU. Elsewhere they are stock torch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tastegraph.models.arrays import Floats, kernel, mix


def product(left: Tensor, right: Tensor) -> Tensor:
    """On one thread it goes through numpy: torch's MKL is slower on AMD processors."""
    if not left.is_cpu or torch.get_num_threads() > 1:
        return left @ right
    result: Tensor = _Product.apply(left, right)  # type: ignore[no-untyped-call]
    return result


def relu_and_dropout(x: Tensor, rate: float) -> Tensor:
    """In one pass, with draws from a hash, which is several times faster than torch's generator."""
    if not (x.is_cpu and rate):
        return functional.dropout(x.relu(), rate)
    result: Tensor = _Thinned.apply(x, rate)  # type: ignore[no-untyped-call]
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _multiply(left, right)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            _multiply(gradients[0], right.T) if for_left else None,
            _multiply(left.T, gradients[0]) if for_right else None,
        )


def _multiply(left: Tensor, right: Tensor) -> Tensor:
    # A diverging loss is reported once, by the training loop.
    with np.errstate(all="ignore"):
        result = left.new_empty(len(left), right.shape[1])
        np.matmul(left.detach().numpy(), right.detach().numpy(), out=result.numpy())
    return result


class _Thinned(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float) -> Tensor:
        out = x.new_empty(x.shape)
        _thin(x.detach().numpy().ravel(), out.numpy().ravel(), rate, int(torch.randint(2**31, ())))
        ctx.save_for_backward(out)
        ctx.gain = 1 / (1 - rate)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return torch.ops.aten.threshold_backward(gradients[0], ctx.saved_tensors[0], 0).mul_(ctx.gain), None


@kernel
def _thin(x: Floats, out: Floats, rate: float, seed: int) -> None:
    bar, gain = int(rate * 2**31), np.float32(1 / (1 - rate))
    for index in range(len(x)):
        out[index] = x[index] * (gain if (x[index] > 0) & (mix(seed, index) >= bar) else np.float32(0))
