"""`varilens vector`: a steering vector from another tool, read on our axes."""
