"""Trino, for data that outgrows one machine."""
