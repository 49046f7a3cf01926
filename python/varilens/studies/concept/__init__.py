"""`varilens concept`: the layers that hold a concept."""
