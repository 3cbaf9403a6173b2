"""Derivatives that the program itself takes, custom rules, and the callbacks of solvers."""
