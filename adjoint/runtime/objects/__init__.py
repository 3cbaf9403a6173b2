"""Functions with which generated code takes Python objects apart, guards them and calls them."""
