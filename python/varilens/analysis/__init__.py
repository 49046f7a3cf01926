"""Arrays and text in, frozen findings out. No printing and no plotting."""
