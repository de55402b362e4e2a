"""The checks of `reknit doctor`."""
