"""One module for each family of files. Each defines `register(worker)`."""
