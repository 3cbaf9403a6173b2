"""Array functions that generated code calls."""
