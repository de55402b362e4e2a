"""One module for each command, defining `command`: a function, or a cyclopts App with that name."""
