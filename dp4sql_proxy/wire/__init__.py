"""PostgreSQL's protocol, version 3.0, with no I/O: framing, messages, values, SCRAM and TLS set-up."""
