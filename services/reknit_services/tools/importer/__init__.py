"""`reknit import`: adding calls from files."""
