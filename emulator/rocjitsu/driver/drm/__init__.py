"""The ioctls of the DRM nodes in /dev/dri.

Linux lists them in `drm_ioctls`, in Linux's `drm_ioctl.c`, and in `amdgpu_ioctls_kms`, in Linux's
`amdgpu/amdgpu_drv.c`. Besides the errors that its docstring names, each fails with ENOENT for an unknown
handle, and with EFAULT for a bad pointer.
"""

from rocjitsu.driver.drm import gem, queries, syncobj
from rocjitsu.driver.drm.table import DRM

__all__ = ["DRM", "gem", "queries", "syncobj"]
