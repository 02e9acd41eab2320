"""`torchrun --nnodes 2`, with a rocjitsu-run on each host."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.hosts import INTERFACE, two_hosts
from support.running import ROCJITSU_RUN, execute

CHECKS = Path(__file__).with_name("on_gpu")
HUNG_AFTER_SECONDS = 900


@pytest.mark.long
def test_training_and_collectives(tmp_path):
    with two_hosts(tmp_path) as hosts, ThreadPoolExecutor() as pool:

        def run_node(rank):
            report = tmp_path / f"{rank}.json"
            run = execute(
                *(*hosts[rank].shell, ROCJITSU_RUN, "--strict", f"--report={report}"),
                *(sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--node-rank={rank}"),
                *(f"--master-addr={hosts[0].address}", "--nproc-per-node=1"),
                *("-m", "pytest", "-q", "-p", "no:cacheprovider", f"--confcutdir={CHECKS}"),
                CHECKS / "check_distributed.py",
                env={"GLOO_SOCKET_IFNAME": INTERFACE},
                timeout=HUNG_AFTER_SECONDS,
            )
            return run.stdout, json.loads(report.read_text())

        for output, report in pool.map(run_node, range(2)):
            assert " passed" in output
            assert report["dispatches"] > 0 and report["findings"] == []
        assert [host.attempts_to_leave() for host in hosts] == [0, 0]
