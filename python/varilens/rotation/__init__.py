"""A matrix in, a Rotation out. Nothing here knows of models."""
