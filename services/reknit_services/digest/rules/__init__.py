"""What goes into a day's digest and into a role's document."""
