"""Keeps a workspace's files in step with the bus."""
