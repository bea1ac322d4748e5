"""DuckDB, embedded, over a database file or a folder of Parquet files."""
