"""Seeded kernels with nested divergence, loops, barriers and every kind of access.

Two arguments make a run tame or wild. In a tame run, every lane takes the same way and every access keeps to
its pattern, so the engine learns to count on that. A wild run then breaks each of those expectations.
"""

import random

import numpy as np

WAVES = 2  # of a workgroup; each has memory of its own, so that no result depends on their order
WAVE_BYTES = 8192
SCRATCH_BYTES = 256
_DATA, _KEPT = range(2, 12), range(2, 6)  # only some are stored at the end, so that the others die

# A lane's offset, from its number in v1: in a row, in rows apart, the same, spaced, sliding and transposed.
_PATTERNS = [
    "v_mul_u32_u24 v20, {size}, v1",
    "v_lshrrev_b32 v20, 4, v1 \n v_mul_u32_u24 v20, 80, v20 \n v_mad_u32_u24 v20, {size}, v1, v20",
    "v_mov_b32 v20, 64",
    "v_lshrrev_b32 v20, 4, v1 \n v_mul_u32_u24 v20, 208, v20",
    "v_mul_u32_u24 v20, 2 * {size}, v1",
    "v_mul_u32_u24 v20, {unit}, v1",
    "v_and_b32 v20, 15, v1 \n v_mul_u32_u24 v20, 144, v20 \n v_lshrrev_b32 v21, 4, v1"
    "\n v_mad_u32_u24 v20, {size}, v21, v20",
]
_SIZES = {1: "u8 b8", 2: "u16 b16", 4: "b32 b32", 8: "b64 b64", 12: "b96 b96", 16: "b128 b128"}
_CDNA_SIZES = {1: "ubyte byte", 2: "ushort short", 4: "dword dword"}
_CDNA_SIZES |= {4 * n: f"dwordx{n} dwordx{n}" for n in (2, 3, 4)}


class _Writer:
    def __init__(self, seed, target, lanes):
        self.random, self.lanes, self.labels = random.Random(seed), lanes, 0
        self.is_cdna = not target.has_gfx11_insts
        self.mask, self.vcc, self.exec = (
            ("b64", "vcc", "exec") if lanes == 64 else ("b32", "vcc_lo", "exec_lo")
        )
        self.add = "v_add_u32" if self.is_cdna else "v_add_nc_u32"

    def label(self):
        self.labels += 1
        return f"label{self.labels}"

    def saved(self, number):
        return f"s[{40 + 2 * number}:{41 + 2 * number}]" if self.lanes == 64 else f"s{40 + 2 * number}"

    def arithmetic(self):
        v, w, x = self.random.choices(_DATA, k=3)
        s, vcc, pair = self.random.randrange(24, 28), self.vcc, self.random.randrange(2, 10, 2)
        carry = "v_addc_co_u32" if self.is_cdna else "v_add_co_ci_u32"
        choices = [
            f"{self.add} v{v}, s{s}, v{w}",
            f"v_mul_lo_u32 v{v}, v{x}, v{w}",
            f"v_xor_b32 v{v}, 0x9e3779b9, v{w}",
            f"v_mov_b32 v{v}, s{s}",
            f"v_fma_f32 v{v}, v{w}, 0.5, v{x}",
            f"v_rsq_f32 v{v}, v{w}",
            f"v_lshlrev_b64 v[{pair}:{pair + 1}], 3, v[{pair}:{pair + 1}]",
            f"v_add_co_u32 v{v}, {vcc}, v{w}, v{x} \n {carry} v{w}, {vcc}, v{v}, v{x}, {vcc}",
            f"v_cmp_lt_u32 {vcc}, v{w}, v{x} \n v_cndmask_b32 v{v}, v{x}, v{w}, {vcc}",
            f"v_mov_b32_dpp v{v}, v{w} row_shr:1 row_mask:0xf bank_mask:0xe",
            f"v_readlane_b32 s{s}, v{w}, 5",
            f"v_readfirstlane_b32 s{s}, v{w}",
            f"v_writelane_b32 v{v}, s{s}, 9",
            f"s_add_u32 s{s}, s24, s25 \n s_cselect_b32 s26, s{s}, s27",
            f"ds_bpermute_b32 v{v}, v{w}, v{x}",
            f"s_and_b32 s28, s{s}, 0xfc \n s_load_dword s{s}, s[8:9], s28",
        ]
        if self.lanes == 32:
            choices.append("v_dual_mov_b32 v2, v3 :: v_dual_mov_b32 v3, v2")
        return self.random.choice(choices)

    def access(self):
        way = self.random.choice(["lds", "lds", "near", "far", "buffer", "scratch", "pair", "atomic"])
        size = 4 if way in ("pair", "atomic") else self.random.choice(list(_SIZES))
        first, storing = self.random.randrange(2, 8, 2), self.random.random() < 0.4
        data = f"v[{first}:{first + (size - 1) // 4}]"
        pattern = self.random.choice(_PATTERNS).format(size=size, unit=min(size, 4))
        stray = f"v_and_b32 v21, s12, v{self.random.choice(_DATA)} \n {self.add} v20, v21, v20"
        names = _CDNA_SIZES if self.is_cdna and way != "lds" else _SIZES
        verb = (("read", "write") if self.is_cdna and way in ("lds", "pair") else ("load", "store"))[storing]
        name = f"{verb}_{names[size].split()[storing]}"

        def operands(address):
            return f"{address}, {data}" if storing else f"{data}, {address}"

        in_lds, two = f"{self.add} v20, s15, v20", f"{verb}2" if self.is_cdna else f"{verb}_2addr"
        carry = "v_addc_co_u32" if self.is_cdna else "v_add_co_ci_u32"
        pair = f"v20, v{first}, v3" if storing else f"v[{first}:{first + 1}], v20"
        instruction = {
            "lds": f"{in_lds} \n ds_{name} {operands('v20')} offset:{16 * self.random.randrange(4)}",
            "pair": f"{in_lds} \n ds_{two}_b32 {pair} offset0:1 offset1:{self.random.randrange(9)}",
            "atomic": f"{in_lds} \n ds_add_rtn_u32 {data}, v20, v3",
            "near": f"global_{name} {operands('v20')}, s[8:9] offset:32",
            "far": f"v_add_co_u32 v20, {self.vcc}, s8, v20 \n v_mov_b32 v21, s9"
            f"\n {carry} v21, {self.vcc}, 0, v21, {self.vcc} \n global_{name} {operands('v[20:21]')}, off",
            "buffer": f"buffer_{name} {data}, v20, s[16:19], s29 offen offset:16",
            "scratch": f"v_and_b32 v20, 0xe0, v20 \n scratch_{name} {operands('v20')}, off",
        }[way]
        return f"{pattern} \n {stray} \n {instruction}"

    def condition(self):
        """Every lane of a tame run passes, unless the condition is on the lane's number."""
        if self.random.random() < 0.3:
            return f"v_cmp_gt_u32 {self.vcc}, {self.random.choice([1, 5, 20])}, v1"
        return f"v_cmp_ge_u32 {self.vcc}, s13, v{self.random.choice(_DATA)}"

    def divergence(self, depth):
        saved, mask, active, other, end = (
            self.saved(2 * depth),
            self.mask,
            self.exec,
            self.label(),
            self.label(),
        )
        lines = [self.condition(), f"s_and_saveexec_{mask} {saved}, {self.vcc}"]
        if self.random.random() < 0.5:
            lines += [
                f"s_xor_{mask} {saved}, {active}, {saved}",
                f"s_cbranch_execz {other}",
                self.body(depth + 1),
            ]
            lines += [
                f"{other}: s_or_saveexec_{mask} {saved}, {saved}",
                f"s_xor_{mask} {active}, {active}, {saved}",
            ]
        skip = [f"s_cbranch_execz {end}"] * (self.random.random() < 0.7)
        return "\n".join(
            [*lines, *skip, self.body(depth + 1), f"{end}: s_or_{mask} {active}, {active}, {saved}"]
        )

    def lane_loop(self, depth):
        """Lanes leave one by one, after three rounds at most."""
        done, top, left = self.saved(2 * depth + 1), self.label(), f"v{24 + depth}"
        return f"""
            v_and_b32 {left}, s12, v{self.random.choice(_DATA)}
            v_bfe_u32 {left}, {left}, 4, 1
            s_mov_{self.mask} {done}, 0
        {top}:
            {self.body(depth + 1)}
            v_cmp_le_u32 {self.vcc}, 2, {left}
            {self.add} {left}, 1, {left}
            s_or_{self.mask} {done}, {self.vcc}, {done}
            s_andn2_{self.mask} {self.exec}, {self.exec}, {done}
            s_cbranch_execnz {top}
            s_or_{self.mask} {self.exec}, {self.exec}, {done}
        """

    def uniform_branch(self, depth):
        end = self.label()
        return f"s_and_b32 s28, s12, s24 \n s_cbranch_scc1 {end} \n {self.body(depth + 1)} \n {end}:"

    def barrier(self):
        return "s_barrier" if self.is_cdna else "s_barrier_signal -1 \n s_barrier_wait -1"

    def body(self, depth):
        simple = [self.arithmetic] * 5 + [self.access] * 3 + [self.barrier] * (depth == 0)
        nested = [
            lambda write=write: write(depth)
            for write in (self.divergence, self.lane_loop, self.uniform_branch)
        ]
        choices = simple + nested * (depth < 2)
        return "\n".join(self.random.choice(choices)() for _ in range((9, 3, 2)[depth]))


def random_kernel(seed, target, lanes):
    """Its arguments are what `arguments` gives. A wave's memory starts its registers, and ends with some."""
    writer = _Writer(seed, target, lanes)
    row, resource_format = 4 * lanes, 0x20000 if writer.is_cdna else 0x30016000
    copy_to_lds = "\n".join(
        f"global_load_dword v2, v22, s[8:9] offset:{at} \n ds_write_b32 v23, v2 offset:{at}"
        for at in range(0, 4096, row)
    )
    clear_scratch = "\n".join(
        f"scratch_store_dword off, v2, s29 offset:{at}" for at in range(0, SCRATCH_BYTES, 4)
    )
    load = "\n".join(f"global_load_dword v{n}, v22, s[8:9] offset:{row * n}" for n in _DATA)
    store = "\n".join(f"global_store_dword v22, v{n}, s[10:11] offset:{row * n}" for n in _KEPT)
    return f"""
        s_load_dwordx2 s[8:9], s[0:1], 0
        s_load_dwordx4 s[12:15], s[0:1], 8
        v_and_b32 v1, {lanes - 1}, v0
        v_readfirstlane_b32 s15, v0
        s_mul_i32 s15, s15, {WAVE_BYTES // lanes}
        s_add_u32 s8, s8, s15
        s_add_u32 s10, s8, {WAVE_BYTES // 2}
        s_mov_b32 s11, s9
        s_lshr_b32 s15, s15, 1
        s_mov_b64 s[16:17], s[8:9]
        s_mov_b32 s18, 1200
        s_mov_b32 s19, {resource_format}
        s_mov_b32 s29, 0
        s_load_dwordx4 s[24:27], s[8:9], 0
        v_lshlrev_b32 v22, 2, v1
        {writer.add} v23, s15, v22
        {copy_to_lds}
        {clear_scratch}
        {load}
    round:
        {writer.body(0)}
        s_sub_u32 s14, s14, 1
        s_cbranch_scc0 round
        v_xor_b32 v2, s24, v2
        {store}
        s_endpgm
    """


def arguments(seed, is_wild, rounds):
    """Memory; the bits of data that may stray into an address, with the limit of conditions; the rounds."""
    memory = np.random.default_rng(seed).integers(0, 2**32, WAVES * WAVE_BYTES // 4, np.uint32)
    return memory, (0x1F0 | (0xA000_0000 << 32)) if is_wild else 0xFFFF_FFFF << 32, rounds
