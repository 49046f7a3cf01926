"""`varilens steer`: what a model writes with a concept turned up."""
