"""Recovery as pure functions: recognise a failure, plan the next try, explain it, learn."""
