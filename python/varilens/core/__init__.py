"""What every other package shares: errors, checks, arrays, bases, rows and accumulators."""
