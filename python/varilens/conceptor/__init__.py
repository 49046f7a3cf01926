"""Fitting, algebra, transport and steering rules. Nothing here knows of models."""
