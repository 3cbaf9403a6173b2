"""The disk cache of compiled code. Its keys say what the code was made from, so an entry is never out of date."""
