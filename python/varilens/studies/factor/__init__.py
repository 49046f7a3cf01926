"""`varilens factor`: from a questionnaire's answers to a table that can be published."""
