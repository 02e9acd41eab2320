"""The table of KFD's ioctls, which the other modules of this package fill."""

from rocjitsu.driver.ioctl import IoctlTable

KFD = IoctlTable("KFD", "K")
