"""`Axes`, and how they are fitted, labelled and matched."""
