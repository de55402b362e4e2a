"""What runs inside an agent's process."""
