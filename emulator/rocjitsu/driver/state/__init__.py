"""What the driver keeps for the whole run and for each process. The ioctls act on these objects."""
