"""The kernels for what Inductor leaves to libraries. Sizes are run-time arguments throughout.

A workgroup is one wave. The emulator is quickest where all its lanes are active and follow each other in
memory, so a tile that would cross an edge is moved back inside, or repeats the last element.
"""

from rocjitsu_torch.compiler.kernels.attention import attention
from rocjitsu_torch.compiler.kernels.clock import spin
from rocjitsu_torch.compiler.kernels.convolution import add_shares, fill_planes, plane_offsets
from rocjitsu_torch.compiler.kernels.copying import copy_several, transpose
from rocjitsu_torch.compiler.kernels.products import matrix_product, vector_product
from rocjitsu_torch.compiler.kernels.random import philox
from rocjitsu_torch.compiler.kernels.selection import select_rank, select_top
from rocjitsu_torch.compiler.kernels.sorting import merge_runs, reduce_segments

__all__ = [
    "add_shares", "attention", "copy_several", "fill_planes", "matrix_product", "merge_runs", "philox",
    "plane_offsets", "reduce_segments", "select_rank", "select_top", "spin", "transpose", "vector_product",
]  # fmt: skip
