"""The readable back end: IR as Python source."""
