"""The workers, and the command line that runs them."""
