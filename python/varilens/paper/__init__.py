"""The paper's experiments, run through the public API, and the ledger of its claims."""
