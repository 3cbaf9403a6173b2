"""Mutable objects and variables: virtual while nothing else can see them, and real once they escape."""
