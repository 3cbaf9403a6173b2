"""Derivatives of generic code: sweeps, inputs and outputs, and rules."""
