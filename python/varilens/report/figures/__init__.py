"""Figures. Call each inside `style.styled()`."""
