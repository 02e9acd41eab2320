"""Run a sample of PyTorch's own OpInfo database on the GPU, against the CPU.

    rocjitsu-run python tests/pytorch/opinfo.py [OPTION...] [OPERATOR...]

With no options it compares float32 results. It lists the operators that used the CPU, and fails if those
are over 5% or if any operator is wrong.
"""

import argparse
import collections
import functools
import itertools
import json
import multiprocessing
import os
import random
import sys
import unittest
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import mpmath
import torch
from on_gpu import precision
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

from rocjitsu_torch import notices

PASSES = ("forward", "backward", "errors", "long-sums")
OUTCOMES = ("gpu", "cpu", "wrong")  # from best to worst
TYPES = (torch.float32, torch.bfloat16, torch.float16)
MOST_ON_THE_CPU = 0.05  # of all operators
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
# On a card their means and deviations are float32, where the CPU's have the 16-bit type.
FLOAT32_STATISTICS = {"native_layer_norm"}
# PyTorch's float64 versions of these are off by up to 8e-7, so they cannot stand for the exact value.
EXACT_FUNCTIONS = {
    f"special.bessel_{kind}{order}": functools.partial(function, order)
    for kind, function in (("j", mpmath.besselj), ("y", mpmath.bessely))
    for order in (0, 1)
}
# The sign of each singular vector is free, as are the vectors that only complete a basis.
SINGULAR_VECTORS = {"svd", "linalg.svd"}
# They may pick any of several equal elements, which 16-bit samples often have.
BREAKING_TIES = {"topk", "kthvalue", "median", "nanmedian", "sort", "msort"}
# The plugin has no sparse tensors, and the jiterator does not exist on the CPU.
LEFT_OUT = ("to_sparse", "sparse.", "jiterator_")
OPERATORS = {op.full_name: op for op in op_db if not op.name.startswith(LEFT_OUT)}


class Task(NamedTuple):
    name: str
    kind: str  # one of PASSES
    dtype: torch.dtype

    @property
    def title(self):
        return self.kind if self.kind == "errors" else f"{self.kind} {self.dtype}".replace("torch.", "")


class Verdict(NamedTuple):
    """The outcome of one sample. A line of the --results file has these fields."""

    name: str
    title: str
    sample: int
    bound: bool  # whether it was judged with --bound
    outcome: str  # one of OUTCOMES
    detail: str


def to_gpu(value):
    """The whole storage moves, so that a view stays the same view."""
    if isinstance(value, torch.Tensor):
        storage = value.untyped_storage().cuda()
        moved = torch.empty(0, dtype=value.dtype, device="cuda")
        moved.set_(storage, value.storage_offset(), value.shape, value.stride())
        moved = moved.conj() if value.is_conj() else moved
        return moved.requires_grad_(value.requires_grad)
    return "cuda" if names_device(value, "cpu") else value


def names_device(value, device):
    return isinstance(value, (str, torch.device)) and str(value) == device


def call_of(op, sample):
    """The arguments and keywords of a sample, for the CPU."""
    arguments = [sample.input, *sample.args]
    if op.name == "nn.functional.multi_head_attention_forward":
        arguments[10] = 0.0  # the dropout, without which its results can be compared
    keywords = {name: value for name, value in sample.kwargs.items() if name != "sparse"}  # of gradients
    return tree_map(lambda value: "cpu" if names_device(value, "cuda") else value, (arguments, keywords))


def to_float64(value):
    if isinstance(value, torch.Tensor) and value.dtype in TYPES:
        storage = torch.empty(0, dtype=value.dtype).set_(value.untyped_storage()).double()
        view = storage.as_strided(value.shape, value.stride(), value.storage_offset())
        return view.detach().requires_grad_(value.requires_grad)
    return torch.float64 if isinstance(value, torch.dtype) and value in TYPES else value


def has_ties(tensor):
    return len(tensor.detach().cpu().unique()) < tensor.numel()


def evaluate(op, arguments, keywords, backward):
    results = op(*arguments, **keywords)
    if op.name in SINGULAR_VECTORS and results[0].numel():
        count = results[1].shape[-1]
        right = results[2].mT if op.name == "svd" else results[2]
        results = results[1], results[0][..., :count].abs(), right[..., :count, :].abs()
    if op.name == "linalg.eig" and backward:  # the phase of an eigenvector has no gradient
        results = results[0], results[1].abs()
    if op.name == "argsort" and has_ties(arguments[0]) and not keywords.get("stable"):
        dim = arguments[1] if len(arguments) > 1 else keywords.get("dim", -1)
        return [results.sort(dim)[0], arguments[0].gather(dim, results)]  # equal elements may change places
    if op.name in BREAKING_TIES and has_ties(arguments[0]):
        values = tree_leaves(results)[0]
        return [
            torch.autograd.grad(values.sum(), arguments[0])[0].flatten().sort()[0] if backward else values
        ]
    if not backward:
        return tree_leaves(results)[: 1 if op.name in FIRST_RESULT_ONLY else None]
    inputs, outputs = (
        [leaf for leaf in tree_leaves(tree) if getattr(leaf, "requires_grad", False)]
        for tree in ((arguments, keywords), results)
    )
    # Every type holds these weights exactly.
    weights = [torch.linspace(1, 2, each.numel()).bfloat16().view(each.shape).to(each) for each in outputs]
    return torch.autograd.grad(outputs, inputs, weights, allow_unused=True) if outputs else ()


def evaluate_exactly(op, arguments, keywords, backward):
    results = evaluate(op, arguments, keywords, backward)
    if function := EXACT_FUNCTIONS.get(op.name):
        values = arguments[0].clone().apply_(lambda x: float(mpmath.re(function(x))))
        return [values.where(results[0].isfinite(), results[0])]
    return results


def compare(op, sample, task, options):
    call, backward = call_of(op, sample), task.kind == "backward"
    gpu_arguments, gpu_keywords = tree_map(to_gpu, call)
    if op.name == "tensor_split":  # it wants its indices on the CPU
        gpu_arguments = (gpu_arguments[0], *sample.args)
    predictable = op.name not in UNPREDICTABLE and not sample.kwargs.get("dropout_p")
    wide_call = tree_map(to_float64, call)  # before the operator writes to any
    exact = functools.cache(lambda: evaluate_exactly(op, *wide_call, backward))
    expected = evaluate(op, *call, backward)
    actual = evaluate(op, gpu_arguments, gpu_keywords, backward)
    tolerance = TOLERANCES.get(task.dtype, 1e-4)
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if op.name in FLOAT32_STATISTICS and index and not backward:
            got = got.to(wanted.dtype)
        if isinstance(wanted, torch.Tensor):
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype), f"{got.shape} {got.dtype}"
            got, wanted = got.cpu(), wanted.cpu()
        if wanted is None or not predictable:
            continue
        is_rounded = isinstance(wanted, torch.Tensor) and wanted.dtype.to_real() in TYPES
        if not (is_rounded and op.supports_dtype(torch.float64, "cpu")):
            torch.testing.assert_close(got, wanted, rtol=tolerance, atol=tolerance, equal_nan=True)
        elif options.bound or not torch.allclose(got, wanted, tolerance, tolerance, equal_nan=True):
            # A result beyond the tolerance is still right if the error is the CPU's.
            precision.assert_within_bound(got, wanted, exact()[index])


def expect_refusal(op, error):
    """The message may differ: the CPU's stands in for the card's."""
    sample = error.sample_input
    try:
        result = op(sample.input, *sample.args, **sample.kwargs)
    except error.error_type as refusal:
        if "rocjitsu" in str(refusal) or isinstance(refusal, torch.AcceleratorError):
            raise  # a failure of the plugin or of a kernel, which is a RuntimeError too
        return
    assert result is NotImplemented, f"no {error.error_type.__name__} for {error.error_regex!r}"


def checks_of(task, options):
    """Functions that raise if the GPU is wrong, by the number of their sample."""
    if task.kind == "long-sums":
        return {0: functools.partial(precision.check_long_sum, task.name, task.dtype)}
    op = OPERATORS[task.name]
    if task.kind == "errors":
        errors = enumerate(op.error_inputs("cuda:0"))
        return {index: functools.partial(expect_refusal, op, error) for index, error in errors}
    samples = list(op.sample_inputs("cpu", task.dtype, requires_grad=task.kind == "backward"))
    chosen = sample_order(samples, task)[: options.samples]
    return {index: functools.partial(compare, op, samples[index], task, options) for index in chosen}


def form_of(value):
    """What a sample's argument is like, apart from its sizes and numbers."""
    if isinstance(value, torch.Tensor):
        return value.dim(), min(value.numel(), 2), value.is_contiguous()
    return type(value).__name__ if type(value) in (int, float) or callable(value) else repr(value)


def sample_order(samples, task):
    """One sample of each form comes before a second of any, in a seeded order.

    Each type starts at another form, and at a sample of several elements if there is one.
    """
    by_form = collections.defaultdict(list)
    for index in random.Random(task.name).sample(range(len(samples)), len(samples)):
        sample = samples[index]
        forms = map(form_of, tree_leaves((sample.input, sample.args, sample.kwargs)))
        by_form[*forms, *sample.kwargs].append(index)

    def is_tiny(group):
        tensors = [leaf for leaf in tree_leaves(samples[group[0]].input) if isinstance(leaf, torch.Tensor)]
        return all(tensor.numel() < 2 for tensor in tensors)

    groups = list(by_form.values())
    starts = [group for group in groups if not is_tiny(group)] or groups
    if starts and task.dtype in TYPES:
        start = groups.index(starts[len(starts) * TYPES.index(task.dtype) // len(TYPES)])
        groups = groups[start:] + groups[:start]
    return [index for turn in itertools.zip_longest(*groups) for index in turn if index is not None]


def outcome_of(check):
    with mock.patch.object(notices, "cpu_fallback", wraps=notices.cpu_fallback) as fallback:
        try:
            check()
        except Exception as error:
            text = " ".join(str(error).split())
            text = text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"
            return "wrong", f"{type(error).__name__}: {text}"
    used = sorted({f"{call.args[0]} ({call.args[1]})" for call in fallback.call_args_list})
    return ("cpu", ", ".join(used)) if used else ("gpu", "")


def judge(options, task, passed):
    """Runs the samples of a task, less those that have `passed` in an earlier run."""
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    return [
        passed.get(index) or Verdict(task.name, task.title, index, options.bound, *outcome_of(check))
        for index, check in checks_of(task, options).items()
    ]


def has_samples(op, kind, dtype):
    if kind == "errors":
        # PyTorch marks the operators whose error inputs are not errors on a card either.
        marks = op.get_decorators("TestCommon", "test_errors", "cuda", None, {})
        return op.error_inputs_func is not None and unittest.expectedFailure not in marks
    if kind == "backward":
        return all(dtype in op.supported_backward_dtypes(device) for device in ("cpu", "cuda"))
    return all(op.supports_dtype(dtype, device) for device in ("cpu", "cuda"))


def tasks_of(options):
    def is_chosen(*names):
        return not options.operators or not set(names).isdisjoint(options.operators)

    for kind in options.passes:
        for dtype in options.dtype[: 1 if kind == "errors" else None]:  # error inputs have their own types
            if kind == "long-sums":
                yield from (Task(name, kind, dtype) for name in precision.LONG_SUMS if is_chosen(name))
                continue
            for name, op in OPERATORS.items():
                if is_chosen(name, op.name) and has_samples(op, kind, dtype):
                    yield Task(name, kind, dtype)


def verdicts_of(tasks, options):
    """Yields those of each task in turn."""
    passed = collections.defaultdict(dict)
    if options.results.exists():
        for line in options.results.read_text().splitlines():
            verdict = Verdict(*json.loads(line))
            if verdict.outcome != "wrong" and (verdict.bound or not options.bound):
                passed[verdict.name, verdict.title][verdict.sample] = verdict
    work = (functools.partial(judge, options), tasks, [passed[task.name, task.title] for task in tasks])
    if options.jobs == 1:
        yield from map(*work)
        return
    # A process that has the GPU cannot fork.
    with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(*work)


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--samples", type=int, default=1, help="how many samples of an operator in each type")
    parser.add_argument(
        "--dtype", type=lambda name: getattr(torch, name), action="append", help="may be given several times"
    )
    for name in PASSES:
        parser.add_argument(
            f"--{name}", dest="passes", action="append_const", const=name, help="a pass to run"
        )
    parser.add_argument(
        "--bound", action="store_true", help="allow twice the CPU's error against float64, plus one unit"
    )
    parser.add_argument("--all", action="store_true", help="every pass, in three types, with --bound")
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 4), help="processes")
    parser.add_argument(
        "--results",
        type=Path,
        default=Path(os.devnull),
        help="add to this file, and skip what it has as right",
    )
    options = parser.parse_args()
    options.bound |= options.all
    options.passes = options.passes or (PASSES if options.all else ["forward"])
    options.dtype = options.dtype or (TYPES if options.all else TYPES[:1])
    return options


def main():
    options = parse_options()
    tasks = list(tasks_of(options))
    totals = collections.defaultdict(collections.Counter)
    outcomes = collections.defaultdict(set)
    samples = 0
    for task, verdicts in zip(tasks, verdicts_of(tasks, options), strict=True):
        with options.results.open("a") as file:
            file.writelines(json.dumps(verdict) + "\n" for verdict in verdicts)
        if not verdicts:
            print(f"none  {task.name} [{task.title}]", flush=True)
            continue
        outcome = max((verdict.outcome for verdict in verdicts), key=OUTCOMES.index)
        samples += len(verdicts)
        totals[task.title][outcome] += 1
        if task.kind in ("forward", "backward"):
            outcomes[task.name].add(outcome)
        details = [f"\n      sample {each.sample}: {each.detail}" for each in verdicts if each.detail]
        print(f"{outcome:5} {task.name} [{task.title}]", *details, sep="", flush=True)
    for title, counts in totals.items():
        print(
            f"{title}: {counts.total()} operators:",
            f"{counts['gpu']} on the GPU, {counts['cpu']} used the CPU, {counts['wrong']} wrong",
        )
    on_cpu = sorted(name for name, seen in outcomes.items() if "cpu" in seen)
    print(f"{samples} samples. {len(on_cpu)} of {len(outcomes)} operators used the CPU:", *on_cpu)
    too_many = not options.operators and len(on_cpu) > MOST_ON_THE_CPU * len(outcomes)
    sys.exit(not samples or too_many or any(counts["wrong"] for counts in totals.values()))


if __name__ == "__main__":
    main()
