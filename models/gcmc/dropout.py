"""ReLU and dropout before a dense layer. They leave few entries, so on a CPU the product is a sparse one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tastegraph.models.arrays import Floats, Ints
from tastegraph.models.kernels.compiling import kernel
from tastegraph.models.kernels.hashing import mix
from tastegraph.models.kernels.sparse import SparseRows


def relu_dropout_linear(x: Tensor, rate: float, weight: Tensor) -> Tensor:
    """`dropout(relu(x), rate) @ weight`. Draws come from a hash, which is several times faster than torch's."""
    if not (x.is_cpu and rate):
        return functional.dropout(x.relu(), rate) @ weight
    result: Tensor = _ReluDropoutLinear.apply(x, rate, weight.contiguous())  # type: ignore[no-untyped-call]
    return result


class _ReluDropoutLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, rate: float, weight: Tensor) -> Tensor:
        offsets, columns, values = _relu_dropout(x.detach().contiguous().numpy(), rate, int(torch.randint(2**31, ())))
        kept = ctx.kept = SparseRows(offsets, columns, x.shape[1], x.device, values)
        ctx.gain = 1 / (1 - rate)
        ctx.save_for_backward(weight)
        return kept @ weight

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, Tensor]:
        kept, gradient = ctx.kept, gradients[0].contiguous()
        at_kept, for_x = (
            kept.sampled(gradient, ctx.saved_tensors[0] * ctx.gain),
            gradient.new_empty(len(gradient), kept.width),
        )
        _to_dense(for_x.numpy(), kept.offsets, kept.columns, at_kept.numpy())
        return for_x, None, kept.transposed @ gradient


@kernel
def _relu_dropout(x: Floats, rate: float, seed: int) -> tuple[Ints, Ints, Floats]:
    threshold, gain, width, count = int(rate * 2**31), np.float32(1 / (1 - rate)), x.shape[1], np.uint64(0)
    offsets, columns = np.zeros(len(x) + 1, np.int32), np.empty(x.size, np.int32)
    values, stays = np.empty(x.size, np.float32), np.empty(width, np.uint8)
    for row in range(len(x)):
        for column in range(width):
            # Not `> 0`: a NaN must reach the loss.
            stays[column] = (not x[row, column] <= 0) & (mix(seed, row * width + column) >= threshold)
        for column in range(width):
            columns[count] = column
            count += stays[column]
        offsets[row + 1] = count
        for entry in range(np.uint64(offsets[row]), count):
            values[entry] = gain * x[row, np.uint32(columns[entry])]
    return offsets, columns[:count], values[:count]


@kernel
def _to_dense(dense: Floats, offsets: Ints, columns: Ints, values: Floats) -> None:
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            dense[row, column] = 0
        for entry in range(np.uint64(offsets[row]), np.uint64(offsets[row + 1])):
            dense[row, np.uint32(columns[entry])] = values[entry]
