"""One file a family of models. Each defines `FAMILY`, and is found by that name."""
