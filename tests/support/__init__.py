"""What tests share: a real server, workers in this process, and reknit as child processes."""
