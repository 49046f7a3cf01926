"""What all reports share: the page, its parts, the explorer and the figures' style."""
