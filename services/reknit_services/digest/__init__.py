"""Sums up each day, publishes each role's skill document, and proposes what keeps recurring."""
