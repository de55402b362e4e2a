"""How lessons are drawn, how they live and end, and where they are listed."""
