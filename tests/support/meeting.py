"""A barrier over a whole grid. Its arguments are a counter and the number of waves to wait for."""

# Each wave counts itself in, and then waits until all have.
MEET = """
    s_load_dwordx4 s[8:11], s[0:1], 0
    s_mov_b64 exec, 1
    v_mov_b32 v0, 0
    v_mov_b32 v1, 1
    global_atomic_add v0, v1, s[8:9]
wait:
    {pause}
    global_load_dword v1, v0, s[8:9]
    v_readfirstlane_b32 s5, v1
    s_cmp_lt_u32 s5, s10
    s_cbranch_scc1 wait
    s_endpgm
"""
