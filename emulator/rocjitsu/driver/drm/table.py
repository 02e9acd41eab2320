"""The table of DRM's ioctls, which the other modules of this package fill."""

from rocjitsu.driver.ioctl import IoctlTable

DRM = IoctlTable("DRM", "d")
