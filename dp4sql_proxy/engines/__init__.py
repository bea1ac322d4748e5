"""Backing databases."""
