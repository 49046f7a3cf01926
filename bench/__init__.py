"""Benchmarks. Run them from the checkout, on an idle machine.

`python -m bench` reruns those of speed, and `python -m bench.varimax gpt2` one job of one script.
"""
