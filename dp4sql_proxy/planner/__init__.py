"""A query, split into measurements and post-processing."""
