"""Conceptors and their algebra, and concept erasure. Nothing here knows of models."""
