"""`varilens table`: a token table on readable axes."""
