"""`varilens rotate`: a loading matrix, rotated and diagnosed."""
