"""The emulated GPU's front end: its command processor, queues and signals. The engine runs the waves."""
