"""`vllm serve` answers OpenAI-style requests on loopback."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request

import pytest

from support.running import ROCJITSU_RUN, clean_environment
from vllm_plugin.common import HUNG_AFTER_SECONDS, LOOPBACK_ONLY, SMOLLM

TOLERANCE = 0.1  # of a log-probability in float16, against float32
WITHOUT_PROXY = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    """Posts a request to a running server, and returns the one choice in its answer."""
    report = tmp_path_factory.mktemp("serve") / "report.json"
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]

    def post(path, **request):
        body = json.dumps({"model": SMOLLM, "return_token_ids": True, **request}).encode()
        headers = {"Content-Type": "application/json"}
        message = urllib.request.Request(f"http://127.0.0.1:{port}/v1/{path}", body, headers)
        with WITHOUT_PROXY.open(message, timeout=HUNG_AFTER_SECONDS) as response:
            answer = json.load(response)
        (choice,) = answer["choices"]
        return answer | choice

    serve = [ROCJITSU_RUN.with_name("vllm"), "serve", SMOLLM, "--dtype=float16", "--host=127.0.0.1"]
    command = [ROCJITSU_RUN, "--strict", "--report", report, *serve, f"--port={port}"]
    server = subprocess.Popen(command, env=clean_environment() | LOOPBACK_ONLY, start_new_session=True)
    try:
        wait_until_healthy(server, port)
        yield post
        server.terminate()
        assert server.wait(HUNG_AFTER_SECONDS) in (0, -signal.SIGTERM)
        assert json.loads(report.read_text())["findings"] == []
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)


def wait_until_healthy(server, port):
    deadline = time.monotonic() + HUNG_AFTER_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(urllib.error.URLError):
            WITHOUT_PROXY.open(f"http://127.0.0.1:{port}/health", timeout=HUNG_AFTER_SECONDS).close()
            return
        time.sleep(1)
    pytest.fail("the server did not start")


def test_a_greedy_completion(ask, smollm):
    choice = ask("completions", prompt="1, 2, 3, 4,", temperature=0, max_tokens=8)
    assert len(choice["token_ids"]) == 8
    smollm.assert_greedy(choice["prompt_token_ids"], choice["token_ids"])


def test_a_sampled_completion_with_logprobs(ask, smollm):
    request = {"prompt": "My favourite", "temperature": 1.5, "top_k": 20, "top_p": 0.95, "max_tokens": 6}
    choice = ask("completions", **request, logprobs=3, seed=1)
    tokens = choice["token_ids"]
    expected = smollm.logprobs(choice["prompt_token_ids"], tokens)
    chosen = expected[range(len(tokens)), tokens]
    assert choice["logprobs"]["token_logprobs"] == pytest.approx(chosen.tolist(), abs=TOLERANCE)
    for listed, row in zip(choice["logprobs"]["top_logprobs"], expected, strict=True):
        best = sorted(listed.values(), reverse=True)[:3]
        assert best == pytest.approx(row.topk(3).values.tolist(), abs=TOLERANCE)

    assert tokens != expected.argmax(-1).tolist()
    assert (chosen > expected.topk(request["top_k"]).values[:, -1] - TOLERANCE).all()
    assert ask("completions", **request, seed=1)["token_ids"] == tokens
    assert ask("completions", **request, seed=2)["token_ids"] != tokens


def test_a_chat_with_logprobs(ask, smollm):
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    choice = ask("chat/completions", messages=messages, temperature=0, max_tokens=3, logprobs=True)
    expected = smollm.logprobs(choice["prompt_token_ids"], choice["token_ids"]).max(-1).values
    actual = [entry["logprob"] for entry in choice["logprobs"]["content"]]
    assert actual == pytest.approx(expected.tolist(), abs=TOLERANCE)
