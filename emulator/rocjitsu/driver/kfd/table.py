"""The table that this package's modules fill."""

from rocjitsu.driver.ioctl import IoctlTable

KFD = IoctlTable("KFD", "K")
