"""How state is put on disk: atomic writes, Parquet batches and SQLite."""
