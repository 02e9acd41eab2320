"""Run a sample of PyTorch's own OpInfo database on the GPU, against the CPU.

    rocjitsu-run python tests/pytorch/opinfo.py [--samples N] [--dtype NAME] [--backward] [OPERATOR...]

It fails if any operator is wrong, and lists those that used the CPU.
"""

import argparse
import collections
import sys
import warnings
from unittest import mock

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from rocjitsu_torch import notices

TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2, torch.float32: 1e-4, torch.float64: 1e-7}

# Their values are random or undefined, so only their results' shapes and types are compared.
UNPREDICTABLE = {
    "empty", "empty_like", "empty_permuted", "empty_strided", "new_empty", "new_empty_strided", "resize_",
    "resize_as_", "bernoulli", "cauchy", "exponential", "geometric", "log_normal", "multinomial", "normal",
    "rand_like", "randint", "randint_like", "randn", "randn_like", "uniform", "pca_lowrank", "svd_lowrank",
    "nn.functional.alpha_dropout", "nn.functional.dropout", "nn.functional.dropout2d",
    "nn.functional.dropout3d", "nn.functional.feature_alpha_dropout", "nn.functional.rrelu",
    "nn.functional.fractional_max_pool2d", "nn.functional.fractional_max_pool3d",
}  # fmt: skip
# Their other results are what a backend saves for its own backward pass.
FIRST_RESULT_ONLY = {"native_batch_norm", "_native_batch_norm_legit", "_batch_norm_with_update"}
# The plugin has no sparse tensors, and the jiterator does not exist on the CPU.
LEFT_OUT = ("to_sparse", "sparse.", "jiterator_")


def to_gpu(value):
    """The whole storage moves, so that a view stays the same view."""
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage().cuda()
        moved = torch.empty(0, dtype=value.dtype, device="cuda")
        moved.set_(storage, value.storage_offset(), value.shape, value.stride())
        return moved.requires_grad_(value.requires_grad)
    return "cuda" if isinstance(value, (str, torch.device)) and str(value) == "cpu" else value


def evaluate(op, arguments, keywords, backward):
    results = op(*arguments, **keywords)
    if not backward:
        return results
    inputs, outputs = (
        [leaf for leaf in tree_leaves(tree) if getattr(leaf, "requires_grad", False)]
        for tree in ((arguments, keywords), results)
    )
    weights = [torch.linspace(1, 2, each.numel()).view(each.shape).to(each) for each in outputs]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True) if outputs else ()


def compare(op, sample, options):
    arguments = (sample.input, *sample.args)
    gpu_arguments, gpu_keywords = tree_map(to_gpu, (arguments, sample.kwargs))
    if op.name == "tensor_split":  # it wants its indices on the CPU
        gpu_arguments = (gpu_arguments[0], *sample.args)
    expected = tree_leaves(evaluate(op, arguments, sample.kwargs, options.backward))
    actual = tree_leaves(evaluate(op, gpu_arguments, gpu_keywords, options.backward))
    if op.name in FIRST_RESULT_ONLY and not options.backward:
        actual, expected = actual[:1], expected[:1]
    tolerance = TOLERANCES.get(options.dtype, 1e-4)
    for got, wanted in zip(actual, expected, strict=True):
        if isinstance(wanted, torch.Tensor):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"{got.shape} {got.dtype}"
            got, wanted = got.cpu(), wanted.cpu()
        if wanted is not None and op.name not in UNPREDICTABLE and not sample.kwargs.get("dropout_p"):
            torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)


def verdict(op, options):
    torch.manual_seed(0)
    samples = list(op.sample_inputs("cpu", options.dtype, requires_grad=options.backward))
    count = min(options.samples, len(samples))
    with mock.patch.object(notices, "cpu_fallback", wraps=notices.cpu_fallback) as fallback:
        for part in range(count):
            index = (2 * part + 1) * len(samples) // (2 * count)  # the middle of each part
            try:
                compare(op, samples[index], options)
            except Exception as error:
                return (
                    "wrong",
                    f"sample {index}: {type(error).__name__}: {' '.join(str(error).split())[:300]}",
                )
    used = sorted({call.args[0] for call in fallback.call_args_list})
    return ("cpu", " ".join(used)) if used else ("gpu", "")


def chosen_operators(options):
    for op in op_db:
        supported = all(op.supports_dtype(options.dtype, device) for device in ("cpu", "cuda"))
        named = not options.operators or op.name in options.operators
        if (
            supported
            and named
            and not op.name.startswith(LEFT_OUT)
            and (op.supports_autograd or not options.backward)
        ):
            yield op


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--samples", type=int, default=3, help="how many of each operator's samples")
    parser.add_argument("--dtype", type=lambda name: getattr(torch, name), default=torch.float32)
    parser.add_argument("--backward", action="store_true", help="compare gradients instead")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    totals = collections.Counter()
    for op in chosen_operators(options):
        outcome, detail = verdict(op, options)
        totals[outcome] += 1
        print(f"{outcome:5} {op.full_name} {detail}", flush=True)
    print(
        totals.total(),
        "operators:",
        f"{totals['gpu']} on the GPU, {totals['cpu']} used the CPU, {totals['wrong']} wrong",
    )
    sys.exit(bool(totals["wrong"] or not totals))


if __name__ == "__main__":
    main()
