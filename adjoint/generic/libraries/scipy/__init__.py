"""Handlers for the compiled parts of SciPy. Its Python layer runs as generic code, on its own objects."""
