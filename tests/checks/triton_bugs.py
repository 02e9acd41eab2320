"""Triton kernels with one bug each, unless the argument is `repaired`. A comment names the kind."""

import gc
import sys

import torch
import triton
import triton.language as tl

REPAIRED = tl.constexpr(sys.argv[1:] == ["repaired"])
COUNT = 1000


@triton.jit
def load_without_a_mask(out, values, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    loaded = tl.load(values + at, at < count if REPAIRED else None)  # out-of-bounds
    tl.store(out + at, loaded, at < count)


@triton.jit
def store_ones(places, mask):
    tl.store(places, 1.0, mask)  # out-of-bounds


@triton.jit
def mask_that_is_one_too_long(out, values, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    store_ones(out + at, at < count + (0 if REPAIRED else 1))


@triton.jit
def adds_to_an_empty_tensor(out, values, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    before = 0.0 if REPAIRED else tl.load(out + at, at < count)  # uninitialized
    tl.store(out + at, before + tl.load(values + at, at < count), at < count)


@triton.jit
def programs_store_to_one_place(out, values, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    total = tl.sum(tl.load(values + at, at < count, other=0.0))
    tl.store(out + (tl.program_id(0) if REPAIRED else 0), total)  # race


@triton.jit
def reads_a_dropped_tensor(out, table, count):
    at = tl.program_id(0) * 256 + tl.arange(0, 256)
    values = tl.load(table).to(tl.pointer_type(tl.float32))
    tl.store(out + at, tl.load(values + at, at < count), at < count)  # use-after-free


values = torch.arange(COUNT, dtype=torch.float32).cuda()
for kernel in (
    load_without_a_mask,
    mask_that_is_one_too_long,
    adds_to_an_empty_tensor,
    programs_store_to_one_place,
):
    kernel[(4,)](torch.empty(COUNT, device="cuda"), values, COUNT)
table = torch.tensor([values.data_ptr()]).cuda()
if not REPAIRED:
    del values
    gc.collect()  # Triton keeps arguments in a cycle
reads_a_dropped_tensor[(4,)](torch.empty(COUNT, device="cuda"), table, COUNT)
torch.cuda.synchronize()
