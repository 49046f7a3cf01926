"""`varilens compare`: which axes two runs, layers, checkpoints or models share."""
