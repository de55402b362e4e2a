"""The ledger's decisions, with no I/O."""
