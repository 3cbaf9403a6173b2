"""pandas in generic code. Its Python runs as any other does, and these modules stand in for its compiled leaves."""
