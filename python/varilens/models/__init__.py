"""Language models behind one interface: checkpoints, tokenizers, families and backends."""
