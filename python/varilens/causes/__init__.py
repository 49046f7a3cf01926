"""Finding causes: estimated for every node by one backward pass, and then measured."""
