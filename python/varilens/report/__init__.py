"""What all reports share: the page, its parts and views, CSV tables, and the figures' style."""
