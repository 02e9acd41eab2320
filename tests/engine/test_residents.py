"""A resident's state serves one dispatch after another."""

import numpy as np

from rocjitsu.engine.scheduling.workgroups import ResidentWorkgroup
from support.bench import Bench

STORE_LANE_NUMBERS = """
    s_load_dwordx2 s[4:5], s[0:1], 0
    v_lshlrev_b32 v1, 2, v0
    s_waitcnt lgkmcnt(0)
    global_store_dword v1, v0, s[4:5]
    s_endpgm
"""


def test_a_resident_that_comes_back_to_a_dispatch_finds_its_memory(monkeypatch):
    work_for = ResidentWorkgroup.work_for

    def come_back(resident, process, dispatch, *rest):
        resident.state.serial = dispatch.serial
        work_for(resident, process, dispatch, *rest)

    monkeypatch.setattr(ResidentWorkgroup, "work_for", come_back)
    numbers = np.zeros(64, np.uint32)
    Bench().run(STORE_LANE_NUMBERS, numbers)
    assert list(numbers) == list(range(64))
