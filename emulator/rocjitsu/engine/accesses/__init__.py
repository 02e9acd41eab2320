"""The parts that loads and stores are generated from: address look-up, stride patterns and copying."""
