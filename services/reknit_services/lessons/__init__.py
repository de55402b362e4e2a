"""Turns outcomes into lessons, lists them for every node, and retires those that stop being true."""
