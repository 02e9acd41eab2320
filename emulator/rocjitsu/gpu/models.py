"""The products that rocjitsu can pose as."""

from typing import NamedTuple

from rocjitsu.isa.targets import GFX90A, GFX942, GFX950, GFX1100, GFX1201, Generation, Target

VENDOR_ID = 0x1002

# Libraries size their grids to fill the GPU, and every workgroup costs an emulator time. So each
# model has far fewer compute units than the real product: enough for a CU mask to choose among.
COMPUTE_UNITS = 8

# Only for tools that print them.
MEMORY_CLOCK_MHZ = 1300
MEMORY_BUS_BITS = 4096


class Model(NamedTuple):
    product: str
    marketing_name: str
    target: Target
    device_id: int  # on the PCI bus
    revision_id: int
    family_id: int  # the amdgpu driver's AMDGPU_FAMILY_*
    external_revision: int
    vram_bytes: int
    clock_mhz: int

    @property
    def is_cdna(self) -> bool:
        return self.target.generation is Generation.GFX9

    @property
    def simds_per_unit(self) -> int:
        return 4 if self.is_cdna else 2

    @property
    def waves_per_simd(self) -> int:
        return 8 if self.is_cdna else 16

    @property
    def resident_waves(self) -> int:
        """How many waves the GPU promises to hold at once."""
        return COMPUTE_UNITS * self.simds_per_unit * self.waves_per_simd


MODELS = (
    Model("mi210", "AMD Instinct MI210", GFX90A, 0x740F, 0x02, 141, 0x3D, 64 << 30, 1700),
    Model("mi300x", "AMD Instinct MI300X", GFX942, 0x74A1, 0x00, 141, 0x46, 192 << 30, 2100),
    Model("mi350x", "AMD Instinct MI350X", GFX950, 0x75A0, 0x00, 141, 0x50, 288 << 30, 2200),
    Model("w7900", "AMD Radeon Pro W7900", GFX1100, 0x7448, 0x00, 145, 0x01, 48 << 30, 1760),
    Model("r9700", "AMD Radeon AI PRO R9700", GFX1201, 0x7551, 0xC0, 152, 0x50, 32 << 30, 2350),
)


def find_model(name: str) -> Model:
    """The model with this target or product name, in any letter case. ValueError lists the known ones."""
    for model in MODELS:
        if name.lower() in (model.target.name, model.product):
            return model
    known = ", ".join(f"{model.target.name} ({model.product})" for model in MODELS)
    raise ValueError(f"unknown GPU {name!r}; the known ones are {known}")
