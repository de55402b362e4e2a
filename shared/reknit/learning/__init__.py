"""What agents and workers share about lessons. Only `library` and `circumstances` read the bus."""
