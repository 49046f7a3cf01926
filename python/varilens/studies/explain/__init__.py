"""Which axes are active in a text, and which of them made a prediction."""
