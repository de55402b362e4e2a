"""The sentence-embedding model that matches lessons to a task by meaning."""
