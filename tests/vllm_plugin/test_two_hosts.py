"""vLLM on a Ray cluster of two hosts, each with one GPU and its own rocjitsu-run."""

import contextlib
import json
import signal
from pathlib import Path

import psutil
import pytest

from support.hosts import INTERFACE, two_hosts
from support.running import CONTAINER, execute, start
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY

WITH_VLLM = (CONTAINER, "--with=vllm")
RAY_NODE = Path(__file__).with_name("on_gpu") / "ray_node.py"
PORT = 6379
# A node gives its agents only seconds to choose their own ports, which a busy machine can exceed.
AGENTS = ("runtime-env-agent", "dashboard-agent-grpc", "dashboard-agent-listen", "metrics-export")
AGENT_PORTS = [f"--{agent}-port={port}" for port, agent in enumerate(AGENTS, PORT + 1)]
NO_ROUTE_LOOKUP = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER=0"  # with which a node refuses to join a cluster
VARIABLES = LOOPBACK_ONLY | {
    "GLOO_SOCKET_IFNAME": INTERFACE,
    "HF_HUB_OFFLINE": "1",
    "PYTHONUNBUFFERED": "1",
    "RAY_TMPDIR": "/dev/shm",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or the head reports that the statistics are off
    # A busy machine is slow, not dead.
    "RAY_agent_register_timeout_ms": HUNG_AFTER_SECONDS * 1000,
    "RAY_health_check_failure_threshold": HUNG_AFTER_SECONDS,
    "RAY_worker_register_timeout_seconds": HUNG_AFTER_SECONDS,
}


def variables_of(host):
    return VARIABLES | {"VLLM_HOST_IP": host.address}


def head_command(home):
    """Ray asks clouds' metadata services where it runs, unless its home folder describes the cluster."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return ("env", f"HOME={home}", NO_ROUTE_LOOKUP, "ray", "start", "--head", f"--port={PORT}")


@contextlib.contextmanager
def ray_node(host, report, *ray_start):
    """`--block` keeps rocjitsu-run, and with it the GPU, for as long as the node runs."""
    emulated = (*host.shell, *WITH_VLLM, "rocjitsu-run", "--strict", f"--report={report}")
    sizes = ("--num-gpus=1", "--num-cpus=1", f"--object-store-memory={100 << 20}")
    command = (*emulated, *ray_start, "--block", f"--node-ip-address={host.address}", *sizes, *AGENT_PORTS)
    with start(*command, env=variables_of(host)) as node:
        assert any("Ray runtime started" in line for line in node.stdout), node.stderr.read()
        yield
        (launcher,) = psutil.Process(node.pid).children()  # nsenter passes no signal on
        launcher.send_signal(signal.SIGTERM)
        node.communicate(timeout=HUNG_AFTER_SECONDS)


@pytest.mark.long
@pytest.mark.parametrize("split", ["tensor_parallel_size", "pipeline_parallel_size"])
def test_greedy_tokens(split, tmp_path):
    from vllm_plugin import seeded

    execute(*WITH_VLLM, "true", timeout=None)  # the hosts cannot download it
    model = seeded.save(seeded.LLAMA, tmp_path / "model")
    reports = [tmp_path / "first.json", tmp_path / "second.json"]
    with (
        two_hosts(tmp_path) as (first, second),
        ray_node(first, reports[0], *head_command(tmp_path)),
        ray_node(second, reports[1], "python", RAY_NODE, second.address, f"--address={first.address}:{PORT}"),
    ):
        run = execute(
            *(*first.shell, *WITH_VLLM, "rocjitsu-run", "--strict", "env", NO_ROUTE_LOOKUP, "python"),
            *seeded.script(model, {split: 2, "distributed_executor_backend": "ray"}),
            env=variables_of(first) | {"RAY_ADDRESS": f"{first.address}:{PORT}"},
            timeout=HUNG_AFTER_SECONDS,
        )
        assert [host.attempts_to_leave() for host in (first, second)] == [0, 0]
    seeded.assert_greedy(run, model)
    for report in (json.loads(path.read_text()) for path in reports):
        assert seeded.ran(report, "kernel_unified_attention") and report["findings"] == []
