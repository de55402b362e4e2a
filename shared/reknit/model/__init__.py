"""Every message and stored record, and the names of the places that hold them. No I/O."""
