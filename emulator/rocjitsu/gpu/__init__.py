"""The emulated device: its models, queues and signals."""
