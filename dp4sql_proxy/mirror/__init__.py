"""The private PostgreSQL cluster that holds the exposed schema and no rows."""
