"""Text through a model, here or on a cluster."""
