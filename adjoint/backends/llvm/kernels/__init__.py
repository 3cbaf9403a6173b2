"""The kernels of generic code in machine code. Each leaves all but the common cases to its Python version."""
