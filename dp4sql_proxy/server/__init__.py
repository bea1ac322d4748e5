"""The listener and its sessions: relays statements to the mirror, and takes over those that read data."""
