"""The lens against other ways to find axes, on held-out text. See docs/lens-evidence.md."""
