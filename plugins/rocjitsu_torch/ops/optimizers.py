"""The fused optimisers. Each computes a step in float32, and rounds what it stores once."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from rocjitsu_torch.errors import raise_unless
from rocjitsu_torch.ops.layout import is_dense
from rocjitsu_torch.ops.precision import widened
from rocjitsu_torch.ops.registry import aten, implements


class _Scaling(NamedTuple):
    """What `GradScaler` passes. The host never looks at `found_inf`, so a step can be part of a graph."""

    grad_scale: Tensor | None = None
    found_inf: Tensor | None = None

    def store(self, target: Tensor, value: Tensor) -> None:
        if self.found_inf is not None:
            value = torch.where(self.found_inf.view(()) == 1, widened(target), value)
        target.copy_(value)

    def operands(
        self, parameters: list[Tensor], gradients: list[Tensor], maximize: bool
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each parameter with its gradient, in float32. The gradient is also stored without its scale."""
        for parameter, stored in zip(parameters, gradients, strict=True):
            gradient = widened(stored)
            if self.grad_scale is not None:
                gradient = gradient / self.grad_scale.view(())
                self.store(stored, gradient)
            yield widened(parameter), -gradient if maximize else gradient


def _check_operands(
    parameters: list[Tensor], gradients: list[Tensor], *states: list[Tensor], may_mix: bool = False
) -> None:
    """A card's kernel walks all the tensors as flat memory. A list of unused states is empty.

    With `may_mix`, float32 parameters may have all their states in bfloat16.
    """

    def layout(tensor: Tensor) -> list[tuple[int, int]]:
        dims = zip(tensor.shape, tensor.stride(), strict=True)
        return [(size, stride if size > 1 else 0) for size, stride in dims]

    def types_in(*lists: list[Tensor]) -> set[torch.dtype]:
        return {tensor.dtype for tensors in lists for tensor in tensors}

    is_mixed = (types_in(parameters, gradients), types_in(*states)) == ({torch.float32}, {torch.bfloat16})
    layouts = [list(map(layout, tensors)) for tensors in (parameters, gradients, *filter(None, states))]
    raise_unless(
        (len(types_in(parameters, gradients, *states)) <= 1 or (may_mix and is_mixed))
        and all(each == layouts[0] for each in layouts)
        and all(map(is_dense, parameters)),
        "params, grads and the optimizer's states must have same dtype, device, and layout",
    )


def _adam_(
    parameters: list[Tensor], gradients: list[Tensor], means: list[Tensor], squares: list[Tensor],
    largest_squares: list[Tensor], steps: list[Tensor], *, decoupled: bool, lr: float | Tensor, beta1: float,
    beta2: float, weight_decay: float, eps: float, amsgrad: bool, maximize: bool, **scaling: Tensor | None,
) -> None:  # fmt: skip
    _check_operands(parameters, gradients, means, squares, largest_squares, may_mix=True)
    scaler, rate = _Scaling(**scaling), _as_scalar(lr)
    for index, (parameter, gradient) in enumerate(scaler.operands(parameters, gradients, maximize)):
        if weight_decay and decoupled:
            parameter = parameter * (1 - rate * weight_decay)
        elif weight_decay:
            gradient = gradient.add(parameter, alpha=weight_decay)
        mean = widened(means[index]).lerp(gradient, 1 - beta1)
        square = (widened(squares[index]) * beta2).addcmul(gradient, gradient, value=1 - beta2)
        scaler.store(means[index], mean)
        scaler.store(squares[index], square)
        if amsgrad:
            square = widened(largest_squares[index]).maximum(square)
            scaler.store(largest_squares[index], square)
        step = steps[index].double()
        denominator = square.sqrt() / (1 - beta2**step).sqrt() + eps
        scaler.store(parameters[index], parameter - mean / denominator * (rate / (1 - beta1**step)))


implements(aten._fused_adam_.default, aten._fused_adam_.tensor_lr)(functools.partial(_adam_, decoupled=False))
implements(aten._fused_adamw_.default, aten._fused_adamw_.tensor_lr)(
    functools.partial(_adam_, decoupled=True)
)


@implements(aten._fused_sgd_.default, aten._fused_sgd_.tensor_lr)
def sgd_(
    parameters: list[Tensor], gradients: list[Tensor], velocities: list[Tensor], *, weight_decay: float,
    momentum: float, lr: float | Tensor, dampening: float, nesterov: bool, maximize: bool,
    is_first_step: bool, **scaling: Tensor | None,
) -> None:  # fmt: skip
    _check_operands(parameters, gradients, velocities)
    scaler, rate = _Scaling(**scaling), _as_scalar(lr)
    for index, (parameter, gradient) in enumerate(scaler.operands(parameters, gradients, maximize)):
        if weight_decay:
            gradient = gradient.add(parameter, alpha=weight_decay)
        if velocities:
            velocity = gradient
            if not is_first_step:
                velocity = (widened(velocities[index]) * momentum).add(gradient, alpha=1 - dampening)
            scaler.store(velocities[index], velocity)
            gradient = gradient.add(velocity, alpha=momentum) if nesterov else velocity
        scaler.store(parameters[index], parameter - gradient * rate)


@implements(aten._fused_adagrad_.default, aten._fused_adagrad_.tensor_lr)
def adagrad_(
    parameters: list[Tensor], gradients: list[Tensor], sums: list[Tensor], steps: list[Tensor], *,
    lr: float | Tensor, lr_decay: float, weight_decay: float, eps: float, maximize: bool,
    **scaling: Tensor | None,
) -> None:  # fmt: skip
    _check_operands(parameters, gradients, sums)
    scaler, rate = _Scaling(**scaling), _as_scalar(lr)
    for index, (parameter, gradient) in enumerate(scaler.operands(parameters, gradients, maximize)):
        if weight_decay:
            gradient = gradient.add(parameter, alpha=weight_decay)
        total = widened(sums[index]).addcmul(gradient, gradient)
        scaler.store(sums[index], total)
        decayed_rate = rate / (1 + (steps[index].double() - 1) * lr_decay)
        scaler.store(parameters[index], parameter - gradient / (total.sqrt() + eps) * decayed_rate)


def _as_scalar(rate: float | Tensor) -> float | Tensor:
    if not isinstance(rate, Tensor):
        return rate
    return rate.view(()) if rate.is_cuda else rate.item()
