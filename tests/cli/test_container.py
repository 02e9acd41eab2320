"""containers/run."""

import functools
import http.server
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from rocm_container import host, layers, python
from support.running import CHECKOUT, CONTAINER, container, execute, start


def test_the_tools_are_on_the_path():
    assert "HIP version: 7.2" in execute(*container(), "hipcc", "--version").stdout
    tools = [
        "rocjitsu",
        "rocjitsu-run",
        "rocminfo",
        "llvm-objdump",
        "llvm-mc",
        "clang",
        "ld.lld",
        "cc",
        "c++",
    ]
    assert len(execute(*container(), "which", *tools).stdout.splitlines()) == len(tools)


def test_folder_variables_streams_and_status_pass_through(tmp_path):
    script = 'cat >"$NAME"; pwd; exit 9'
    run = execute(
        *container(), "sh", "-c", script, env={"NAME": "a b"}, cwd=tmp_path, input="text", check=False
    )
    assert (run.status, run.stdout) == (9, f"{tmp_path}\n")
    assert (tmp_path / "a b").read_text() == "text"


def test_the_command_starts_with_the_callers_signal_settings():
    show = ["env", "--list-signal-handling", "true"]
    assert execute("nohup", *container(), *show).stderr == execute("nohup", *show).stderr


def test_a_signal_reaches_the_command():
    with start(*container(), "sh", "-c", "trap 'exit 7' TERM; echo ready; sleep 300 & wait") as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 7


def test_a_missing_command_ends_with_127():
    assert execute(*container(), "no-such-command", check=False).status == 127


def test_a_command_cannot_change_the_shared_system():
    assert "Read-only" in execute(*container(), "touch", "/usr/bin/new", check=False).stderr


def test_another_checkout_shares_the_environment_and_sees_its_own_source(tmp_path):
    container()
    shutil.copytree(CHECKOUT / "containers", tmp_path / "containers")
    shutil.copy(CHECKOUT / "pyproject.toml", tmp_path)
    (tmp_path / "emulator/rocjitsu").mkdir(parents=True)
    (tmp_path / "emulator/rocjitsu/__init__.py").write_text("print('the other checkout')")
    run = execute(tmp_path / "containers/run", "python", "-c", "import rocjitsu")
    assert (run.stdout, run.stderr) == ("the other checkout\n", "")


@pytest.mark.parametrize(
    "words",
    [[], ["--apt", "-y", "true"], ["--apt=a;b", "true"], ["--unheard-of", "true"], ["--with=jax", "true"]],
)
def test_a_malformed_command_line_is_refused(words):
    run = execute(CONTAINER, *words, check=False)
    assert run.status == 125
    assert "usage: containers/run" in run.stderr


def test_a_mirror_without_debian_says_what_to_do_and_leaves_nothing(tmp_path):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as mirror:
        threading.Thread(target=mirror.serve_forever, daemon=True).start()
        variables = {"ROCJITSU_DEBIAN_MIRROR": f"http://127.0.0.1:{mirror.server_port}"}
        run = execute(CONTAINER, "true", env={"ROCJITSU_CACHE_DIR": tmp_path, **variables}, check=False)
        mirror.shutdown()
    assert run.status == 125
    assert "ROCJITSU_DEBIAN_MIRROR" in run.stderr
    assert not [entry for entry in (tmp_path / "containers").iterdir() if entry.is_dir()]


def test_a_missing_tool_that_cannot_be_installed_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(host.ContainerError, match="apt-get install bubblewrap"):
        host.require("bwrap", ["bubblewrap"])


class TestLayers:
    @pytest.fixture(autouse=True)
    def own_cache(self, monkeypatch, tmp_path):
        monkeypatch.setenv("ROCJITSU_CACHE_DIR", str(tmp_path))

    def test_runs_at_once_build_once(self):
        drafts = []

        def build(draft):
            drafts.append(draft)
            draft.run("writing", ["sh", "-c", 'sleep 0.2; touch "$0/whole"', draft.folder], "")

        with ThreadPoolExecutor() as pool:
            found = list(pool.map(lambda _: (layers.layer("a", 1, build) / "whole").exists(), range(4)))
        assert (found, len(drafts)) == ([True] * 4, 1)

    def test_an_interrupted_build_leaves_nothing(self, tmp_path):
        def build(draft):
            (draft.folder / "half").touch()
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            layers.layer("a", 1, build)
        assert not list(tmp_path.rglob("half"))

    def test_only_a_change_of_requirements_needs_a_new_python_environment(self, monkeypatch, tmp_path):
        monkeypatch.setattr(python, "CHECKOUT", tmp_path)
        monkeypatch.setattr(layers.Draft, "run", lambda *arguments: None)

        def environment_for(project):
            (tmp_path / "pyproject.toml").write_text(f"[project]\n{project}")
            return python.environment(tmp_path)

        first = environment_for('dependencies = ["a"]')
        assert environment_for('dependencies = ["a"]\ndescription = "new"') == first
        assert environment_for('dependencies = ["a", "b"]') != first
