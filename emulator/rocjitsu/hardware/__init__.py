"""The products that rocjitsu can pose as, and their chips."""
