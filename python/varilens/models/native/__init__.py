"""The backend that runs a family's description on our own kernels, in any basis."""
