"""What the emulator needs of the machine that it runs on: a cache, a C compiler, folders and a terminal."""
