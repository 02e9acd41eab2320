"""Inductor, set up to compile single operations for a GPU that this process does not have."""

import functools
import logging
import types
import warnings
from collections.abc import Callable
from typing import Any

import torch
import torch._inductor.config
import torch._inductor.decomposition
import torch._inductor.ir
import torch._inductor.lowering
import torch._inductor.runtime.triton_helpers
import torch._inductor.scheduler
import torch._inductor.utils
import torch.utils._triton
from torch._dynamo.device_interface import CudaInterface
from torch._inductor.codegen.triton import TritonPrinter

from rocjitsu_torch import library
from rocjitsu_torch.overloads import overloads_of
from rocjitsu_torch.patching import patch

aten = torch.ops.aten

_CONFIGURATION = {
    # Every kernel has a one-dimensional grid, and a form that does not depend on the sizes at hand.
    "triton.max_tiles": 1,
    "triton.coalesce_tiling_analysis": False,
    "triton.persistent_reductions": False,
    "triton.mix_order_reduction": False,
    "triton.divisible_by_16": False,
    "split_reductions": False,
    "triton.autotune_pointwise": False,
    # Results are laid out, rounded and drawn as in eager mode.
    "comprehensive_padding": False,
    "layout_optimization": False,
    "eager_numerics.division_rounding": True,
    "fallback_random": True,
    "alignment_asserts": False,
    "size_asserts": True,  # which tell lowering.py the layouts that the kernels expect
    "compile_threads": 1,
}

# Inductor calls these instead of lowering them, and so reaches the kernels in ops/.
_LIBRARY_OPERATIONS = (
    aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.convolution, aten.convolution_backward,
    aten.sort, aten.topk,
)  # fmt: skip


@functools.cache
def prepare(arch: str, lanes: int) -> dict[Any, Callable[..., Any]]:
    """Returns the decompositions to trace with."""
    warnings.simplefilter("ignore")
    logging.disable()  # a failure is reported to the application
    _pose_as_gpu(arch, lanes)
    for name, value in _CONFIGURATION.items():
        patch(torch._inductor.config, name, value)
    for module in (torch._inductor.lowering, torch._inductor.utils):
        patch(module, "needs_fallback_due_to_atomic_add_limitations", lambda dtype: dtype.itemsize < 4)
    _keep_scans_whole()
    patch(TritonPrinter, "_print_IntTrueDiv", _quotient_of_sizes)
    decompositions = dict(torch._inductor.decomposition.select_decomp_table())
    for packet in _LIBRARY_OPERATIONS:
        for overload in overloads_of(packet):
            decompositions.pop(overload, None)
        torch._inductor.lowering.make_fallback(packet, warn=False, override_decomp=True)
    return decompositions


def _keep_scans_whole() -> None:
    """Inductor splits long scans whatever `split_reductions` says, and then needs a two-dimensional grid."""
    choose = torch._inductor.ir.Scan.num_splits
    patch(torch._inductor.ir.Scan, "num_splits", staticmethod(lambda **scan: (choose(**scan)[0], 1)))


def _quotient_of_sizes(printer: TritonPrinter, quotient: Any) -> str:
    """Triton would divide integers in float32, which is too coarse for a scale in a float64 kernel."""
    dividend, divisor = map(printer.doprint, quotient.args)
    return f"(tl.full([], 1, tl.float64) * ({dividend}) / ({divisor}))"


def _pose_as_gpu(arch: str, lanes: int) -> None:
    properties = types.SimpleNamespace(
        name=arch,
        gcnArchName=arch,
        major=int(arch[3:-2]),
        minor=int(arch[-2]),
        warp_size=lanes,
        multi_processor_count=1,
        max_threads_per_block=1024,
        max_threads_per_multi_processor=2048,
        regs_per_multiprocessor=65536,
    )
    library.install_idle_device()
    patch(torch.version, "hip", "7.0.0")
    patch(torch.version, "cuda", None)
    patch(torch.cuda, "_lazy_init", lambda: None)
    patch(torch.cuda, "current_device", lambda: 0)
    patch(torch.cuda, "get_device_properties", lambda device=None: properties)
    patch(CudaInterface, "get_device_properties", staticmethod(torch.cuda.get_device_properties))
    patch(torch.utils._triton, "triton_hash_with_backend", lambda: arch)
    patch(torch._inductor.runtime.triton_helpers, "set_driver_to_gpu", lambda: None)
    patch(torch._inductor.scheduler, "has_triton", lambda: True)
