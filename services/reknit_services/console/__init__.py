"""The web console, the HTTP intake, and metrics."""
