"""The parts of `containers/run --with vllm` that need no download."""

from rocm_container import vllm
from support.running import container, execute

METADATA = """Name: vllm
Requires-Dist: transformers<5.20.0,>=5.16.1
Requires-Dist: six>=1.16.0; python_version > "3.11"
Requires-Dist: PyNvVideoCodec==2.0.4
Requires-Dist: nvidia-cutlass-dsl[cu13]==4.8.0
Requires-Dist: numba==0.65.0
Requires-Dist: pandas; extra == "bench"
"""


def test_only_the_requirements_that_suit_the_emulator_are_installed(tmp_path):
    folder = tmp_path / "lib/python3.11/site-packages/vllm-0.32.0.dist-info"
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(METADATA)
    wanted = vllm.wanted_requirements(tmp_path)
    assert wanted == ["transformers<5.20.0,>=5.16.1", 'six>=1.16.0; python_version > "3.11"']


def test_it_cannot_be_added_from_inside():
    run = execute(*container(), *container(), "--with=vllm", "true", check=False)
    assert run.status == 125 and "give --with to the outer" in run.stderr
