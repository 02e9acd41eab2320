"""Lists an operator's overloads in a way that every supported release of PyTorch allows."""

from torch._ops import OpOverload, OpOverloadPacket


def overloads_of(packet: OpOverloadPacket) -> list[OpOverload]:
    """PyTorch 2.12 lacks `packet.op_overloads`."""
    return [getattr(packet, name) for name in packet.overloads()]
