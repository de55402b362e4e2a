"""What agents and workers share about lessons."""
