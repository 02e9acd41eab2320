"""Handlers, the native functions that run instructions, in three tiers: general, tuned and fused."""
