"""What generated code calls to compute with arrays."""
