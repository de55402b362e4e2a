"""General helpers. This file imports nothing, because every hook starts through it."""
