"""The lens: a full, invertible basis of readable axes for every layer."""
