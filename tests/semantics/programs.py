"""Random C programs with no undefined behaviour, and their builds for the host and for a GPU."""

import ctypes
import subprocess
from random import Random

from rocjitsu.direct.program import load

INTEGERS = ["u8", "i8", "u16", "i16", "u32", "i32", "u64", "i64"]
FLOATS = ["f16", "f32", "f64"]
TYPES = INTEGERS + FLOATS
WORDS = 2 * len(TYPES)  # of input and of output for each work-item
GROUP = 96  # work-items, so that a wave64 is partial

PRELUDE = """
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long u64;
typedef signed char i8; typedef short i16; typedef int i32; typedef long i64;
typedef _Float16 f16; typedef float f32; typedef double f64;
typedef f16 f16x2 __attribute__((ext_vector_type(2)));
typedef u16 u16x2 __attribute__((ext_vector_type(2)));
typedef f32 f32x2 __attribute__((ext_vector_type(2)));
static __attribute__((noinline)) u32 descend(u32 *seen, u32 n, u32 depth) {
    u32 local[3] = {n, *seen, depth};
    if (depth == 0 || n % 5 == 0) return n;
    *seen += descend(&local[n % 3], n / 3, depth - 1);
    return local[0] ^ local[1] * local[2];
}
"""
ENTRIES = f"""
#ifdef __AMDGCN__
__attribute__((amdgpu_kernel, visibility("protected"))) void run(const u64 *restrict in, u64 *restrict out) {{
    work(in, out, __builtin_amdgcn_workgroup_id_x(), __builtin_amdgcn_workitem_id_x());
}}
#else
void run(const u64 *in, u64 *out, u32 items) {{
    for (u32 item = 0; item < items; item++) work(in, out, item / {GROUP}, item % {GROUP});
}}
#endif
"""

_INTEGER_FORMS = [
    *(f"{{0}} {operator} {{1}}" for operator in "+-*&|^"),
    "~{0} & {1} | {2}",
    "{0} * {1} + {2}",
    "{0} >> ({1} & {top})",
    "(u64){0} << ({1} & {top})",
    "{0} / ({1} & ~1 ? {1} & ~1 : 3)",
    "{0} % ({1} & ~1 ? {1} & ~1 : 3)",
    "{0} / 7",
    "{0} < {1} ? {0} : {1}",
    "__builtin_elementwise_add_sat(({t}){0}, ({t}){1})",
    "__builtin_elementwise_sub_sat(({t}){0}, ({t}){1})",
    "__builtin_popcountl({0})",
    "__builtin_clzl({0} | 1) + __builtin_ctz({1} | 256)",
    "__builtin_bswap32({0}) ^ __builtin_bitreverse32({1})",
    "__builtin_rotateleft32({0}, {1})",
    "(unsigned __int128)(u64){0} * (u64){1} >> 64",
    "__builtin_bit_cast(u32, (u16x2){{{0}, {1}}} * __builtin_bit_cast(u16x2, (u32){2}).yx + (u16)3)",
]
_FLOAT_FORMS = [
    *(f"{{0}} {operator} {{1}}" for operator in "+-*/"),
    "-{0}",
    "__builtin_elementwise_abs({0}) * {1}",
    "__builtin_elementwise_sqrt({0})",
    "__builtin_elementwise_floor({0})",
    "__builtin_elementwise_roundeven({0})",
    "__builtin_elementwise_maximum({0}, {1})",
    "__builtin_elementwise_minnum({0}, {1}) + 0",
]
_FORMS_OF_ONE_TYPE = {
    "f16": ["((f16x2){{{0}, {1}}} * (f16x2){{{2}, 2}} + (f16x2){{{1}, {0}}}).y"],
    "f32": ["__builtin_fmaf({0}, {1}, {2})", "((f32x2){{{0}, {1}}} * (f32x2){{{2}, 2}}).x"],
    "f64": ["__builtin_fma({0}, {1}, {2})", "__builtin_ldexp({0}, table[1] % 4096 - 2048)"],
}


class Writer:
    """Variables ending in 0 and 1 differ between lanes. Those ending in 2 start out the same for all."""

    def __init__(self, seed):
        self.random = Random(seed)

    def expression(self, kind, depth, names="012"):
        random = self.random
        if depth == 0 or random.random() < 0.1:
            constant = random.choice(
                [1, 2, -4, 0.5, 64, 1000] if kind in FLOATS else [1, -1, 40, 255, 0x12345678]
            )
            return f"{kind}_{random.choice(names)}" if random.random() < 0.85 else f"(({kind}){constant})"
        if random.random() < 0.25:
            return self.conversion(kind, depth - 1, names)
        operands = [self.expression(kind, depth - 1, names) for _ in range(3)]
        if random.random() < 0.1:
            return f"({self.condition(names)} ? {operands[0]} : {operands[1]})"
        form = random.choice(_FLOAT_FORMS + _FORMS_OF_ONE_TYPE[kind] if kind in FLOATS else _INTEGER_FORMS)
        return f"(({kind})({form.format(*operands, t=kind, top=int(kind[1:]) - 1)}))"

    def conversion(self, kind, depth, names):
        other = self.random.choice(["f32", "i16", "u8"] if kind == "f16" else TYPES)
        value = self.expression(other, depth, names)
        if other in FLOATS and kind in INTEGERS:
            return f"({{ {other} x = {value}; ({kind})(x > -1e18 && x < 1e18 ? (i64)x : 0); }})"
        return f"(({kind}){value})"

    def condition(self, names="012"):
        kind = self.random.choice(TYPES)
        relation = self.random.choice(["<", "<=", "==", "!=", ">", ">="])
        return f"{self.expression(kind, 1, names)} {relation} {self.expression(kind, 0, names)}"

    def block(self, statements, depth):
        return "{\n" + "\n".join(self.statement(depth) for _ in range(statements)) + "\n}"

    def statement(self, depth):
        kind, index = self.random.choice(TYPES), self.expression("u32", 1)
        simple = [
            lambda: f"{kind}_{self.random.choice('01')} = {self.expression(kind, 2)};",
            lambda: f"{kind}_0 += {self.expression(kind, 2, names='2')};",
        ]
        others = [
            lambda: f"table[{index} % 12] = {self.expression('i32', 1)}; i32_1 ^= table[u8_0 % 12];",
            lambda: f"u32_0 += descend(&u32_1, {index}, 4);",
            lambda: f"if ({self.condition()}) {self.block(2, depth - 1)} else {self.block(1, depth - 1)}",
            lambda: f"if ({self.condition('2')}) {self.block(2, depth - 1)}",
            lambda: f"for (u32 n = {index} % 4; n; n--) {self.block(2, depth - 1)}",
        ]
        return self.random.choice(simple * 3 + (others if depth > 0 else []))()

    def program(self, statements):
        lines = [
            "static void work(const u64 *restrict in, u64 *restrict out, u32 group, u32 lane) {",
            f"u32 item = (group * {GROUP} + lane) * {WORDS}; i32 table[12] = {{1, 2, 3}};",
        ]
        for place, kind in enumerate(TYPES):
            words = [f"item + {2 * place}", f"item + {2 * place + 1}", f"group * {WORDS} + {2 * place}"]
            for number, word in enumerate(words):
                name = f"{kind}_{number}"
                lines.append(f"{kind} {name}; __builtin_memcpy(&{name}, &in[{word}], sizeof {name});")
        lines.append(self.block(statements, depth=2))
        for word, name in enumerate(f"{kind}_{number}" for kind in TYPES for number in range(2)):
            lines.append(
                f"if ({name} == {name}) __builtin_memcpy(&out[item + {word}], &{name}, sizeof {name});"
            )
        return PRELUDE + "\n".join(lines) + "\n}" + ENTRIES


def _build(source, folder, name, *flags):
    common = ["-x", "c", "-", "-w", "-fwrapv", "-ffp-contract=off", "-fno-math-errno", "-o", folder / name]
    subprocess.run(["clang-22", *flags, *common], input=source, text=True, check=True)
    return folder / name


def for_host(source, folder):
    flags = ["-O1", "-march=x86-64-v3", "-fexcess-precision=16", "-shared", "-fPIC", "-lm"]
    return ctypes.CDLL(_build(source, folder, "host.so", *flags))


def for_gpu(source, folder, bench, *flags):
    target = ["--target=amdgcn-amd-amdhsa", f"-mcpu={bench.target.name}", "-nogpulib", "-c"]
    if bench.lanes == 64:
        target.append("-mwavefrontsize64")
    built = _build(source, folder, "gpu.o", *target, *flags)
    subprocess.run(["ld.lld-22", "-shared", built, "-o", folder / "gpu.so"], check=True)
    return load((folder / "gpu.so").read_bytes(), threads=1)
