"""Checkpoints in and out, one weight layout for all families, change of basis, generation."""
