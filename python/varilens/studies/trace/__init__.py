"""Which few axes and heads carry a behaviour, over many contrast pairs."""
