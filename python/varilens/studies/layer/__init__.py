"""`varilens layer`: a layer's axes over some text."""
