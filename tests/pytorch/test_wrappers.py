"""Inductor's generated source is read strictly."""

import pytest

from rocjitsu_torch.compiler import wrappers

WRAPPER = """
triton_poi_fused_0 = async_compile.triton('triton_poi_fused_0', '''source''')
def call(args):
    assert_size_stride(arg0_1, (4,), (1,))
    with torch.cuda._DeviceGuard(0):
        buf0 = aten.sort(arg0_1)
        assert_size_stride(buf0, (4,), (1,))
        triton_poi_fused_0.run(buf0)
"""


def test_the_known_form_is_taken_apart():
    parts = wrappers.take_apart(WRAPPER, "sort")
    assert parts.kernels == [("triton_poi_sort_0", "source")]
    assert "buf0 = with_layout(buf0," in parts.function


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("_DeviceGuard", "_Guard", "_Guard"),
        ("assert_size_stride(buf0,", "assert_size_stride_grouped([buf0],", "assert_size_stride_grouped"),
        ("async_compile.triton(", "compile_later(", "triton_poi_sort_0"),
    ],
)
def test_a_changed_form_is_an_error(old, new, named):
    with pytest.raises(RuntimeError, match=named):
        wrappers.take_apart(WRAPPER.replace(old, new), "sort")
