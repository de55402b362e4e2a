"""The life of an order and of a node, as pure functions."""
