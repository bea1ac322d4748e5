"""Client sessions."""
