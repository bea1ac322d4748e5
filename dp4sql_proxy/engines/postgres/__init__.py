"""PostgreSQL as the backing database."""
