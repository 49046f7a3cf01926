"""The backend for any `transformers` model. Import its files late: PyTorch is optional."""
