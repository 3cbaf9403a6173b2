"""Passes that keep the meaning of IR and make it smaller or faster."""
