"""Atomic, versioned results and caches on disk. Nothing else writes them."""
