"""Pure rules for extracting lessons, for their life cycle, and for the keys that list them."""
