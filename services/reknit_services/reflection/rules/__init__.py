"""From an experience to signals, from signals to findings, and the life of a proposal."""
