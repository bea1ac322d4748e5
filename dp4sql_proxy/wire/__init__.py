"""The PostgreSQL protocol: framing, SCRAM and TLS."""
