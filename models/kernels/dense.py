"""A dense product that has a faster form on a CPU. Elsewhere it is stock torch."""

from typing import Any

import numpy as np
import torch
from torch import Tensor


def product(left: Tensor, right: Tensor) -> Tensor:
    """On one thread it goes through numpy: torch's MKL is slower on AMD processors."""
    if not left.is_cpu or torch.get_num_threads() > 1:
        return left @ right
    result: Tensor = _Product.apply(left, right)  # type: ignore[no-untyped-call]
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
