"""Passes that simplify scalar code and remove what is not needed."""
