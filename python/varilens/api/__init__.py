"""One call for each command: read, analyse, and return a result that saves and shows itself."""
