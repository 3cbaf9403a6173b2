"""Holds the kernels by name. `tables.kernel` adds each one, and generic code has this module among its constants."""
