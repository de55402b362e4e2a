"""Reports on reliability: who is failing, whether it is getting worse, and on which inputs."""
