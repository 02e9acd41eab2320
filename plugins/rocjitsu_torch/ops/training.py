"""Operations that PyTorch uses only on GPUs: gradient scaling and recurrent cells."""

from typing import Any

import torch
from torch import Tensor

from rocjitsu_torch.ops.precision import in_float32, widened
from rocjitsu_torch.ops.registry import aten, implements


@implements(aten._amp_foreach_non_finite_check_and_unscale_.default)
def unscale_(gradients: list[Tensor], found_inf: Tensor, inverse_scale: Tensor) -> None:
    for gradient in gradients:
        found_inf.masked_fill_(~gradient.isfinite().all(), 1)
        gradient.copy_(widened(gradient) * inverse_scale.view(()))


@implements(aten._amp_update_scale_.default)
def update_scale_(
    scale: Tensor, good_steps: Tensor, found_inf: Tensor, growth: float, backoff: float, interval: int
) -> Tensor:
    overflowed = found_inf.view(()) != 0
    good_steps.add_(1).masked_fill_(overflowed, 0)
    due, grown = good_steps == interval, scale * growth
    good_steps.masked_fill_(due, 0)
    return scale.copy_(
        torch.where(overflowed, scale * backoff, torch.where(due & grown.isfinite(), grown, scale))
    )


@implements(*aten._use_cudnn_ctc_loss.op_overloads(), *aten._use_miopen_ctc_loss.op_overloads())
def has_library_kernel(*arguments: Any) -> bool:
    return False


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@implements(aten._thnn_fused_lstm_cell.default)
@in_float32
def lstm_cell(
    from_input: Tensor, from_hidden: Tensor, cell: Tensor, input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    sums = _biased(from_input, input_bias) + _biased(from_hidden, hidden_bias)
    gates = sums.sigmoid()
    admit, keep, candidate, emit = gates.chunk(4, 1)
    candidate.copy_(sums.chunk(4, 1)[2].tanh())
    new_cell = keep * cell + admit * candidate
    return emit * new_cell.tanh(), new_cell, gates


@implements(aten._thnn_fused_lstm_cell_backward_impl.default)
@in_float32
def lstm_cell_backward(
    of_hidden: Tensor | None,
    of_cell: Tensor | None,
    cell: Tensor,
    new_cell: Tensor,
    gates: Tensor,
    biased: bool,
) -> tuple[Any, ...]:
    admit, keep, candidate, emit = gates.chunk(4, 1)
    of_hidden = torch.zeros_like(cell) if of_hidden is None else of_hidden
    squashed = new_cell.tanh()
    of_cell = _biased(aten.tanh_backward(of_hidden * emit, squashed), of_cell)
    parts = [
        aten.sigmoid_backward(of_cell * candidate, admit),
        aten.sigmoid_backward(of_cell * cell, keep),
        aten.tanh_backward(of_cell * admit, candidate),
        aten.sigmoid_backward(of_hidden * squashed, emit),
    ]
    of_gates = torch.cat(parts, 1)
    return of_gates, of_cell * keep, of_gates.sum(0) if biased else None


@implements(aten._thnn_fused_gru_cell.default)
@in_float32
def gru_cell(
    from_input: Tensor, from_hidden: Tensor, hidden: Tensor, input_bias: Tensor | None = None,
    hidden_bias: Tensor | None = None,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    inputs, hiddens = (
        _biased(from_input, input_bias).chunk(3, 1),
        _biased(from_hidden, hidden_bias).chunk(3, 1),
    )
    reset, keep = (inputs[0] + hiddens[0]).sigmoid(), (inputs[1] + hiddens[1]).sigmoid()
    candidate = (inputs[2] + reset * hiddens[2]).tanh()
    return candidate + keep * (hidden - candidate), torch.cat([reset, keep, candidate, hidden, hiddens[2]], 1)


@implements(aten._thnn_fused_gru_cell_backward.default)
@in_float32
def gru_cell_backward(gradient: Tensor, saved: Tensor, biased: bool) -> tuple[Any, ...]:
    reset, keep, candidate, hidden, hidden_part = saved.chunk(5, 1)
    of_candidate = aten.tanh_backward(gradient * (1 - keep), candidate)
    of_reset = aten.sigmoid_backward(of_candidate * hidden_part, reset)
    of_keep = aten.sigmoid_backward(gradient * (hidden - candidate), keep)
    of_gates = [torch.cat([of_reset, of_keep, last], 1) for last in (of_candidate, of_candidate * reset)]
    return *of_gates, gradient * keep, *(each.sum(0) if biased else None for each in of_gates)
