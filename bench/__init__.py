"""Benchmarks. Run each from the checkout, on an idle machine: `python -m bench.varimax`."""
