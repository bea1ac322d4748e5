"""A PostgreSQL proxy that answers ordinary SQL with differential privacy."""
