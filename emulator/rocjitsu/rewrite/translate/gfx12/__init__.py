"""What translated code needs on GFX12, whatever its source: legal operands, waits and start-up."""
