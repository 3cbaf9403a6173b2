"""What generated code calls to take Python objects apart, guard them and call them."""
