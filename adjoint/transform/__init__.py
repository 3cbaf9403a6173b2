"""Passes from IR to IR that change what it computes or how it is structured."""
