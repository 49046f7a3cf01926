"""Changes to the stream: rules, positions and controls."""
