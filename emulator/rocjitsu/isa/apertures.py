"""Flat addresses in these 4 GiB windows reach a workgroup's LDS and a lane's scratch."""

LDS_APERTURE = 1 << 48
SCRATCH_APERTURE = 2 << 48
APERTURE_BYTES = 1 << 32
