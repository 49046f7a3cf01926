"""Writing steering and axes for other tools."""
