"""The wheel holds all that a run needs."""

import sys
import zipfile

from support.running import CHECKOUT, execute


def test_the_wheel_works_outside_the_checkout(tmp_path):
    execute(sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("rocjitsu-*.whl")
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
