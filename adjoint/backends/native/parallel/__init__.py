"""Runs `prange` loops on threads: shows that their trips are independent, and emits them in chunks."""
