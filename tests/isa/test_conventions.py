"""What the engine and the rewriters rely on, and that the text of an instruction does not show."""

import pytest

from rocjitsu.isa.decode import decode, instruction_size
from rocjitsu.isa.encode import encode
from rocjitsu.isa.instruction import DecodeError, EncodeError, Instruction, Kind, Operand, Register
from rocjitsu.isa.printer import assembly
from rocjitsu.isa.targets import GFX90A, GFX942, GFX950, GFX1100, GFX1201, GFX1250
from tools.llvm import llvm


def v(number, dwords=1, **flags):
    return Operand(Kind.VGPR, number, dwords, **flags)


def a(number, dwords=1):
    return Operand(Kind.AGPR, number, dwords)


def s(number, dwords=1):
    return Operand(Kind.SGPR, number, dwords)


def literal(value, dwords=1):
    return Operand(Kind.LITERAL, value, dwords)


def assembled(target, line, lanes=None):
    (data,) = llvm(target.name, lanes or target.lanes).assemble([line])
    assert data, f"llvm-mc refuses {line}"
    return data


def case(target, line, modifiers=None, **operands):
    return pytest.param(target, line, operands, modifiers or {}, id=line)


VCC = s(Register.VCC, 2)
CASES = [
    case(GFX942, "s_cmpk_eq_u32 s3, 0xffff", src0=s(3), imm=Operand(Kind.IMMEDIATE, 0xFFFF)),
    case(GFX942, "s_setreg_imm32_b32 hwreg(1, 0, 1), 5", imm=Operand(Kind.IMMEDIATE, 1), src0=literal(5)),
    case(GFX942, "s_mov_b32 m0, s1", dst=s(Register.M0), src0=s(1)),
    case(GFX1100, "s_mov_b32 m0, null", dst=s(Register.M0), src0=s(Register.NULL)),
    case(GFX942, "s_load_dwordx2 s[2:3], s[4:5], -8", {"offset": -8}, dst=s(2, 2), base=s(4, 2)),
    case(GFX942, "s_store_dword s2, s[4:5], s9", data=s(2), base=s(4, 2), soffset=s(9)),
    case(GFX942, "s_load_dword s2, s[4:5], s9 offset:4", {"offset": 4}, dst=s(2), base=s(4, 2), soffset=s(9)),
    case(GFX1201, "s_load_b32 s2, s[4:5], 16", {"offset": 16}, dst=s(2), base=s(4, 2)),
    case(GFX942, "v_addc_co_u32 v1, vcc, v2, v3, vcc", dst=v(1), sdst=VCC, src0=v(2), src1=v(3), src2=VCC),
    case(GFX942, "v_cmpx_lt_f64 vcc, 3.0, v[2:3]", dst=VCC, src0=literal(0x40080000, 2), src1=v(2, 2)),
    case(GFX1100, "v_cmpx_lt_u32_e64 v1, s2", src0=v(1), src1=s(2)),
    case(GFX942, "v_fmamk_f32 v1, v2, 0x1234, v3", dst=v(1), src0=v(2), src1=literal(0x1234), src2=v(3)),
    case(GFX942, "v_readlane_b32 s1, v2, s3", dst=s(1), src0=v(2), src1=s(3)),
    case(
        GFX942,
        "v_fmac_f32_e64 v1, -v2, |v3| div:2",
        {"omod": 3},
        dst=v(1),
        src0=v(2, neg=True),
        src1=v(3, abs=True),
    ),
    case(
        GFX942,
        "v_mov_b32_sdwa v1, sext(v2) dst_sel:WORD_1 dst_unused:UNUSED_PAD src0_sel:BYTE_0",
        {"dst_sel": 5},
        dst=v(1),
        src0=v(2, sext=True),
    ),
    case(
        GFX942,
        "v_cvt_f32_fp8_sdwa v1, v2 src0_sel:BYTE_2",
        {"dst_sel": 6, "src0_sel": 2},
        dst=v(1),
        src0=v(2),
    ),
    case(GFX942, "v_add_i16 v1, v2, v3 op_sel:[0,1,1]", {"op_sel": 0b1010}, dst=v(1), src0=v(2), src1=v(3)),
    case(GFX942, "v_pk_add_f16 v1, v2, v3", {"op_sel_hi": 0b11}, dst=v(1), src0=v(2), src1=v(3)),
    case(
        GFX942, "v_dot2_f32_f16 v1, v2, v3, v4", {"op_sel_hi": 7}, dst=v(1), src0=v(2), src1=v(3), src2=v(4)
    ),
    case(
        GFX942,
        "v_fma_mix_f32 v1, -v2, |v3|, v4",
        {"neg_lo": 1, "neg_hi": 2},
        dst=v(1),
        src0=v(2),
        src1=v(3),
        src2=v(4),
    ),
    case(GFX942, "v_accvgpr_read_b32 v1, a2", dst=v(1), src0=a(2)),
    case(
        GFX942,
        "v_mfma_f64_4x4x4_4b_f64 a[0:1], v[2:3], a[4:5], a[6:7] neg:[0,1,0]",
        {"blgp": 2},
        dst=a(0, 2),
        src0=v(2, 2),
        src1=a(4, 2),
        src2=a(6, 2),
    ),
    case(
        GFX950,
        "v_mfma_scale_f32_16x16x128_f8f6f4 v[0:3], v[4:7], v[8:13], v[0:3], v20, v21 "
        "op_sel_hi:[0,1,0] cbsz:4 blgp:2",
        {"op_sel_hi": 2, "cbsz": 4, "blgp": 2},
        dst=v(0, 4),
        src0=v(4, 4),
        src1=v(8, 6),
        src2=v(0, 4),
        src3=v(20),
        src4=v(21),
    ),
    case(GFX942, "ds_write2_b32 v1, v2, v3 offset1:7", {"offset1": 7}, addr=v(1), data=v(2), data1=v(3)),
    case(GFX942, "global_load_dword a1, v[2:3], off offset:-1", {"offset": -1}, dst=a(1), addr=v(2, 2)),
    case(GFX942, "global_atomic_add v1, v2, s[4:5]", addr=v(1), data=v(2), base=s(4, 2)),
    case(GFX90A, "scratch_load_dword v1, off, s2", dst=v(1), base=s(2)),
    case(GFX942, "scratch_load_dword v1, off, off", dst=v(1)),
    case(
        GFX942,
        "buffer_load_dword v1, s[4:7], s2 offen lds",
        {"offen": 1, "lds": 1},
        addr=v(1),
        base=s(4, 4),
        soffset=s(2),
    ),
    case(
        GFX942,
        "buffer_atomic_cmpswap v[2:3], off, s[4:7], s2 sc0",
        {"sc0": 1},
        dst=v(2),
        data=v(2, 2),
        base=s(4, 4),
        soffset=s(2),
    ),
    case(
        GFX1201,
        "flat_atomic_add_u32 v1, v[2:3], v4 th:TH_ATOMIC_NT_RETURN",
        {"th": 3},
        dst=v(1),
        addr=v(2, 2),
        data=v(4),
    ),
    case(GFX1100, "v_add_f16_e32 v1.h, v2.l, v3.h", {"op_sel": 0b1010}, dst=v(1), src0=v(2), src1=v(3)),
    case(GFX1201, "v_add_f16_e64 v200.h, v2.h, v3.l", {"op_sel": 0b1001}, dst=v(200), src0=v(2), src1=v(3)),
    case(
        GFX1201,
        "v_cndmask_b16 v1.h, v2.l, v3.h, s4",
        {"op_sel": 0b1010},
        dst=v(1),
        src0=v(2),
        src1=v(3),
        src2=s(4),
    ),
    case(
        GFX1100,
        "v_mov_b32 v1, v2 dpp8:[1,0,0,0,0,0,0,7] fi:1",
        {"dpp8": (7 << 21) | 1, "fi": 1},
        dst=v(1),
        src0=v(2),
    ),
    case(GFX1250, "v_mov_b64 v[0:1], 0x123456789", dst=v(0, 2), src0=Operand(Kind.LITERAL64, 0x123456789, 2)),
]


@pytest.mark.parametrize(("target", "line", "operands", "modifiers"), CASES)
def test_roles_and_modifiers(target, line, operands, modifiers):
    data = assembled(target, line)
    instruction = decode(target, b"\xff" * 4 + data + b"\xff" * 8, offset=4)
    assert (instruction.operands, instruction.modifiers, instruction.size) == (operands, modifiers, len(data))
    assert encode(target, instruction) == data


def test_masks_follow_the_wave_size():
    data = assembled(GFX1100, "v_cmp_eq_u32_e64 s2, v0, v1")
    assert [decode(GFX1100, data, lanes=lanes).operands["dst"] for lanes in (32, 64)] == [s(2), s(2, 2)]


def test_vopd_is_two_instructions_that_share_a_literal():
    data = assembled(GFX1100, "v_dual_mul_f32 v1, v2, v3 :: v_dual_fmaak_f32 v4, v5, v6, 0x1234")
    first = decode(GFX1100, data)
    assert (first.name, first.size, first.operands) == (
        "v_dual_mul_f32",
        12,
        {"dst": v(1), "src0": v(2), "src1": v(3)},
    )
    assert first.paired.operands == {"dst": v(4), "src0": v(5), "src1": v(6), "src2": literal(0x1234)}
    with pytest.raises(DecodeError, match="only for wave32"):
        decode(GFX1100, data, lanes=64)


def test_unused_fields_are_ignored():
    clean = assembled(GFX1100, "v_add_f32_e64 v1, v2, v3")
    with_a_literal_in_src2 = (int.from_bytes(clean, "little") | (255 << 50)).to_bytes(8, "little")
    assert decode(GFX1100, with_a_literal_in_src2) == decode(GFX1100, clean)


@pytest.mark.parametrize(
    ("target", "line"),
    [
        (GFX90A, "image_load v0, v0, s[0:7] dmask:0x1 unorm"),
        (GFX1100, "image_sample v0, [v1, v3], s[0:7], s[8:11] dmask:0x1 dim:SQ_RSRC_IMG_2D"),
        (GFX1100, "exp mrt0 v0, v0, v0, v0"),
        (GFX1100, "lds_param_load v1, attr0.x"),
        (GFX1201, "image_bvh_intersect_ray v[4:7], [v9, v10, v[11:13], v[14:16], v[17:19]], s[4:7]"),
        (GFX1250, "tensor_load_to_lds s[0:3], s[4:11]"),
    ],
)
def test_graphics_instructions_have_a_name_and_size(target, line):
    data = assembled(target, line)
    assert assembly(target, decode(target, data)) == line.split()[0]
    assert instruction_size(target, data + bytes(8)) == len(data)


def test_an_instruction_built_from_nothing_is_encoded():
    operands = {"dst": v(1), "src0": literal(0x1234), "src1": s(2)}
    data = encode(GFX1201, Instruction("v_add_nc_u32", "VOP3", 0, operands, {"clamp": 1}))
    assert data == assembled(GFX1201, "v_add_nc_u32_e64 v1, 0x1234, s2 clamp")


@pytest.mark.parametrize(
    ("encoding", "operands", "modifiers", "cause"),
    [
        ("VOP2", {"src1": s(2)}, {}, "its src1 cannot be"),
        ("VOP2", {"dst": v(256)}, {}, "its dst cannot be"),
        ("VOP2", {"src0": v(1, neg=True)}, {}, "its src0 cannot be"),
        ("VOP2", {"src2": v(1)}, {}, "its src2 cannot be"),
        ("VOP2", {}, {"clamp": 1}, "its clamp cannot be 1"),
        ("VOP3", {}, {"omod": 4}, "its omod cannot be 4"),
        ("VOP3", {"src0": literal(1000)}, {}, "a literal"),
        ("VOP1", {}, {}, "no such opcode in VOP1"),
    ],
)
def test_what_does_not_fit_is_not_encoded(encoding, operands, modifiers, cause):
    operands = {"dst": v(0), "src0": v(0), "src1": v(0)} | operands
    with pytest.raises(EncodeError, match=f"cannot encode v_add_f32 for gfx942: .*{cause}"):
        encode(GFX942, Instruction("v_add_f32", encoding, 0, operands, modifiers))
