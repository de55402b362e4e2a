"""One module for each scene, played in the order of their names. Each defines `TITLE` and `play(demo)`."""
