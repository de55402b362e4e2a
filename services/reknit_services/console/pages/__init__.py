"""Each module here defines `site`. A page is a function, and a template of the same name."""
