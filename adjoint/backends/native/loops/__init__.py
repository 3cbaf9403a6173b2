"""Makes counted loops of scalar IR fast: checks move out of them, and neighbouring trips run as vectors."""
