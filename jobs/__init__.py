"""One module for each command. A job validates its input, runs its stages and returns a result."""
