"""The formats of RDNA4 and gfx1250."""

from functools import partial

from rocjitsu.isa import selectors
from rocjitsu.isa.encodings import common, gfx11
from rocjitsu.isa.encodings.encoding import Encoding
from rocjitsu.isa.encodings.modifiers import Modifier, Signed
from rocjitsu.isa.encodings.operands import (
    AlignedScalar,
    EnabledAddress,
    GlobalAddress,
    Immediate,
    OptionalScalar,
    Source,
    Vector,
)
from rocjitsu.isa.features import MatrixCores, Target

# The opcodes of v_wmma_ld_scale_paired_b32 and v_wmma_ld_scale16_paired_b64.
_SCALE_PREFIXES = {"scaled": 0x35, "scaled16": 0x3A}


def encodings(target: Target) -> list[Encoding]:
    found = [
        *gfx11.shared_with_gfx12(),
        _scalar_memory(),
        *_flat(target),
        *_buffers(),
        Encoding("VIMAGE", dwords=3, prefix="110100", opcode="21:14"),
        Encoding("VSAMPLE", dwords=3, prefix="111001", opcode="21:14"),
    ]
    if target.has_vopd3:
        found.append(_dual3())
    if target.matrix_cores is MatrixCores.WMMA_GFX1250:
        found += [_scaled_wmma(*prefix) for prefix in _SCALE_PREFIXES.items()]
    return found


def _dual3() -> Encoding:
    first = {
        "dst": Vector("71:64"),
        "src0": Source("8:0", neg="41"),
        "src1": Vector("55:48", neg="42"),
        "src2": Vector("63:56", neg="43"),
        "src2.scalar": Source("63:56"),
    }
    second = {
        "dst": Vector("95:88"),
        "src0": Source("40:32", neg="44"),
        "src1": Vector("79:72", neg="45"),
        "src2": Vector("87:80", neg="46"),
        "src2.scalar": Source("87:80"),
    }
    bitop = {"bitop3": Modifier("87:80", "truth_table")}
    partner = Encoding(
        "VOPD3.second", dwords=3, prefix="11001111", opcode="17:12", operands=second, modifiers=bitop
    )
    return Encoding("VOPD3", dwords=3, prefix="11001111", opcode="23:18", operands=first, partner=partner)


def _scaled_wmma(variant: str, prefix_opcode: int) -> Encoding:
    """A WMMA behind the instruction that loads its scales, which are its last two sources."""
    a_format, b_format = gfx11.matrix_formats(64)
    packed = common.packed_modifiers(64)
    return Encoding(
        f"VOP3P.{variant}",
        dwords=4,
        prefix=gfx11.VOP3P_PREFIX,
        opcode="87:80",
        where={"23:16": prefix_opcode, "95:88": int(gfx11.VOP3P_PREFIX, 2)},
        operands={
            "dst": Vector("71:64"),
            "src0": Source("104:96", format=a_format),
            "src1": Source("113:105", format=b_format),
            "src2": Source("122:114"),
            "src3": Source("40:32"),
            "src4": Source("49:41"),
        },
        modifiers={
            "matrix_a_fmt": Modifier(a_format, "matrix_format"),
            "matrix_b_fmt": Modifier(b_format, "matrix_format"),
            **gfx11.matrix_scales(),
            "neg_lo": packed["neg_lo"],
            "neg_hi": packed["neg_hi"],
        },
    )


def _cache_policy(th: str, scope: str, nv: str) -> dict[str, Modifier]:
    return {
        "th": Modifier(th, "load_hint"),
        "th.store": Modifier(th, "store_hint"),
        "th.atomic": Modifier(th, "atomic_hint"),
        "scope": Modifier(scope, "scope"),
        "nv": Modifier(nv),
    }


def _scalar_memory() -> Encoding:
    return Encoding(
        "SMEM",
        dwords=2,
        prefix="111101",
        opcode="18:13",
        operands={
            "data": Source("12:6"),
            "imm": Immediate("12:6"),
            "base": AlignedScalar("5:0", 2),
            "offset": Immediate("55:32"),  # a prefetch shows it as an operand
            "soffset": OptionalScalar("63:57", off=selectors.NULL, absent="offset"),
            "soffset.always": Source("63:57"),
        },
        modifiers={
            "offset": Signed("55:32", "scalar_offset"),
            "scale_offset": Modifier("56"),
            **_cache_policy(th="24:23", scope="22:21", nv="20"),
        },
    )


def _flat(target: Target) -> list[Encoding]:
    base = OptionalScalar("6:0", off=selectors.NULL)
    flat_base = OptionalScalar("6:0", off=selectors.NULL, absent="nothing")
    flat_address = GlobalAddress("71:64", base) if target.has_flat_gvs_mode else Vector("71:64")
    addresses: dict[str, dict[str, Source]] = {
        "FLAT": {"addr": flat_address, "base": flat_base},
        "SCRATCH": {"addr": EnabledAddress("71:64", enables="49"), "base": base},
        "GLOBAL": {"addr": GlobalAddress("71:64", base), "base": base},
    }
    values = {"dst": Vector("39:32", returns="52"), "data": Vector("62:55")}
    modifiers = {
        "offset": Signed("95:72", "number"),
        "scale_offset": Modifier("48"),
        **_cache_policy(th="54:52", scope="51:50", nv="7"),
    }
    layout = partial(Encoding, dwords=3, prefix="111011", opcode="21:14", modifiers=modifiers)
    return common.flat_segments(layout, "25:24", values, addresses)


def _buffers() -> list[Encoding]:
    """GFX12 has one buffer format. Its typed opcodes keep the name MTBUF here, and the others MUBUF."""
    operands = {
        "data": Vector("39:32", returns="52", tfe="22"),
        "addr": EnabledAddress("71:64", enables="63:62"),
        "base": Source("47:41"),
        "soffset": Source("6:0"),
    }
    untyped = {
        "idxen": Modifier("63"),
        "offen": Modifier("62"),
        "offset": Signed("95:72", "number"),
        **_cache_policy(th="54:52", scope="51:50", nv="7"),
        "tfe": Modifier("22"),
    }
    typed = {"format": Modifier("61:55", "format"), **untyped}
    return [
        Encoding("MUBUF", dwords=3, prefix="110001", opcode="21:14", operands=operands, modifiers=untyped),
        Encoding(
            "MTBUF",
            dwords=3,
            prefix="110001",
            opcode="17:14",
            where={"21:18": 0b1000},
            operands=operands,
            modifiers=typed,
        ),
    ]
