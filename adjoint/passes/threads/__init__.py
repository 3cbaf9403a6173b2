"""The pass that splits `prange` loops into chunks for threads."""
