"""What Python's and NumPy's operations mean on abstract values."""
