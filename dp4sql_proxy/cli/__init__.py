"""The dp4sql command."""
