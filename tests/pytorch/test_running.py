"""Warm starts, CPU fallbacks and faults, as a whole run shows them."""

import sys
import textwrap

from support.running import on_host

GROWING_ATTENTION = """
    import sys, torch
    from rocjitsu_torch.compiler import client

    requests, ask = [], client.ask
    client.ask = lambda request, subject: requests.append(subject) or ask(request, subject)
    torch.manual_seed(0)
    query, keys = torch.randn(1, 8), torch.randn(40, 8)
    attend = lambda query, keys: (query @ keys.T / len(keys)).softmax(-1) @ keys
    for length in range(2, 40):
        result = attend(query.cuda(), keys[:length].cuda())
        assert torch.allclose(result.cpu(), attend(query, keys[:length]), atol=1e-5)
        if length == 2:
            first_step = len(requests)
    heavy = {"torch._dynamo", "torch._inductor", "triton", "sympy"} & set(sys.modules)
    print(first_step, len(requests) - first_step, len(heavy))
"""
EIGENVALUES = """
    import torch
    matrix = torch.diag(torch.tensor([3.0, 1.0])).cuda()
    for _ in range(2):
        values = torch.linalg.eigvalsh(matrix * 2)
    print(values.device, values.tolist())
"""
# It fails once, which a second try with fixed sizes must not hide.
FAULTY_COMPILER = """
class Finder:
    def find_spec(self, name, *_):
        if name == "rocjitsu_torch.compiler.lowering":
            from rocjitsu_torch.compiler.code_objects import Backend
            faults, compile = [AttributeError("renamed")], Backend.compile
            def faulty(*arguments):
                if faults:
                    raise faults.pop()
                return compile(*arguments)
            Backend.compile = faulty
sys.meta_path.insert(0, Finder())"""


def run_script(script, **how):
    return on_host(sys.executable, "-c", textwrap.dedent(script), **how)


def test_changing_sizes_and_second_runs_compile_nothing_and_damage_is_repaired(tmp_path):
    script = f"""
    import pathlib, rocjitsu_torch.settings, torch
    rocjitsu_torch.settings.CACHE = pathlib.Path({str(tmp_path)!r})
    {GROWING_ATTENTION}"""

    def counts():
        return [int(word) for word in run_script(script, options=["--strict"]).stdout.split()]

    cold = counts()
    assert cold[0] > 0 and cold[1:] == [0, 0]
    assert counts() == [0, 0, 0]
    for entry in filter(lambda path: path.is_file(), tmp_path.rglob("*")):
        content = bytearray(entry.read_bytes())
        content[len(content) // 2] ^= 1
        entry.write_bytes(content)
    assert counts() == cold


def test_an_operation_without_a_gpu_form_runs_on_the_cpu_and_is_counted():
    run = run_script(EIGENVALUES)
    assert run.stdout == "cuda:0 [2.0, 6.0]\n"
    assert run.report["cpu_fallbacks"] == {"aten._linalg_eigh": 2}
    assert run.report["cpu_fallback_reasons"] == {"aten._linalg_eigh": ["Inductor has no lowering for it"]}
    assert "aten._linalg_eigh: Inductor has no lowering for it" in run.stderr


def test_it_is_an_error_under_strict():
    run = run_script(EIGENVALUES, options=["--strict"], check=False)
    assert run.status == 1
    assert "aten._linalg_eigh.default would run on the CPU" in run.stderr


def test_a_fault_of_the_compiler_is_an_error_with_its_cause_and_is_not_cached(tmp_path):
    script = f"""
        import pathlib, torch
        from rocjitsu_torch import settings
        from rocjitsu_torch.compiler import client

        settings.CACHE = pathlib.Path({str(tmp_path)!r})
        client._process.cache_clear()  # it has started already if this run built the plugin
        client._MAIN += {FAULTY_COMPILER!r}
        for _ in range(2):
            try:
                print(torch.tensor([1.0, 2.0]).cuda().neg().tolist())
            except RuntimeError as error:
                print(type(error).__name__, str(error).splitlines()[-1])
    """
    run = run_script(script)
    assert run.stdout.splitlines() == ["CompilerError AttributeError: renamed", "[-1.0, -2.0]"]
    assert run.report["cpu_fallbacks"] == {}


def test_two_gpus():
    script = """
        import torch
        first = torch.arange(6.0, device="cuda:0").view(2, 3)
        second = first.T.to("cuda:1", torch.float64)
        print((first * 2).device, (second * 2).device, (second @ second.T).to("cuda:0").sum().item())
        first + second.T
    """
    run = run_script(script, options=["--strict", "--gpus", "2"], check=False)
    assert run.stdout == "cuda:0 cuda:1 153.0\n"
    assert "same device, but found cuda:1 and cuda:0" in run.stderr


def test_an_index_out_of_range_stops_the_kernel():
    script = """
        import torch
        table = torch.ones(4, 8, device="cuda")
        print(torch.nn.functional.embedding(torch.tensor([1, -1] * 300, device="cuda"), table).tolist())
    """
    run = run_script(script, check=False)
    assert run.status != 0 and "1.0" not in run.stdout
    [finding] = run.report["findings"]
    assert finding["kind"] == "trap" and "index_select" in finding["kernel"]
    assert finding["message"].endswith("an assertion of index_select failed: index out of bounds")
    assert run.stderr.count("index out of bounds") == 1


def test_a_forked_child_is_told_that_it_cannot_use_the_gpu():
    script = """
        import os, torch
        x = torch.ones(2, device="cuda")
        x + x
        for use in (lambda: torch.ones(2).cuda(), lambda: x + x, x.cpu, torch.cuda.synchronize):
            if not os.fork():
                try:
                    use()
                except RuntimeError as error:
                    del x, use
                    os._exit("Cannot re-initialize CUDA in forked subprocess" not in str(error))
                os._exit(2)
            print(os.wait()[1], end=" ", flush=True)
        print((x + x).tolist())
    """
    assert run_script(script).stdout == "0 0 0 0 [2.0, 2.0]\n"


def test_compiling_for_each_size_is_reported():
    script = """
        import torch
        for size in range(2, 7):
            print(torch.pdist(torch.ones(size, 2).cuda()).numel(), end=" ")
    """
    run = run_script(script, options=["--strict"])
    assert run.stdout == "1 3 6 10 15 "
    assert run.stderr.count("aten._pdist_forward.default is compiled anew for each size") == 1
