"""The wheel holds all that a run needs."""

import asyncio
import sys
import zipfile

import pytest
import rattler

from support.running import CHECKOUT, execute


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT, cwd=folder)
    (built,) = folder.glob("rocjitsu-*.whl")
    return built


@pytest.mark.long
@pytest.mark.parametrize("version", ["3.11", "3.14"])
def test_the_wheel_works_on_conda_forges_python(wheel, tmp_path, version):
    async def install():
        specs, machine = [f"python {version}.*", "pip"], rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
        await rattler.install(records, target_prefix=tmp_path, show_progress=False)

    asyncio.run(install())
    programs = tmp_path / "bin"
    execute(programs / "python", "-m", "pip", "install", wheel)
    assert execute(programs / "rocjitsu", "doctor").stdout.splitlines()[-1].startswith("ok       a kernel")
    kernel = (programs / "python", "-m", "rocjitsu.cli.first_kernel")
    run = execute(programs / "rocjitsu-run", "--check=all", "--instrument", *kernel)
    assert "no findings" in run.stderr and "Warning" not in run.stderr


def test_the_wheel_works_outside_the_checkout(wheel, tmp_path):
    installed = tmp_path / "installed"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
        packed = {name.rpartition("/")[2] for name in archive.namelist()}
    sources = [file for root in ("emulator", "plugins", "shim") for file in (CHECKOUT / root).rglob("*.*")]
    assert {file.name for file in sources if file.is_file() and file.suffix != ".pyc"} <= packed

    script = "import rocjitsu.cli.run as run; print(run.__file__, flush=True); run.main()"
    kernel = [sys.executable, "-m", "rocjitsu.cli.first_kernel"]
    run = execute(sys.executable, "-c", script, *kernel, env={"PYTHONPATH": installed}, cwd=tmp_path)
    assert run.stdout.startswith(str(installed))

    # pytest takes an interest in every package of a distribution that has a plugin for it.
    (tmp_path / "test_it.py").write_text("def test_it(): pass")
    script = "import rocjitsu, rocjitsu_torch, rocjitsu_vllm, pytest; raise SystemExit(pytest.main())"
    execute(
        sys.executable, "-c", script, "-Werror", "test_it.py", env={"PYTHONPATH": installed}, cwd=tmp_path
    )
