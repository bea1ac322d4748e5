"""Analysts, charges, replays and the audit trail."""
