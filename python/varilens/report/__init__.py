"""Findings in; words, tables, figures and a page out. No numerics."""
