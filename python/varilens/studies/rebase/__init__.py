"""`varilens rebase`: a model rewritten in new axes, verified and saved."""
