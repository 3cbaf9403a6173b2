"""Passes that reshape, version and vectorize loops."""
