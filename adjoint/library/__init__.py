"""Python, math and NumPy functions, written in Python over the primitives. The compiler reads them; they never run."""
