"""What every study shares: the result's base class, its inputs and its search options."""
