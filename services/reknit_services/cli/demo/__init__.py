"""`reknit demo`: real processes on a real server, in a temporary folder."""
