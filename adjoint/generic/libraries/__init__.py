"""Handlers for the compiled parts of libraries. `adjoint.generic.entry` says when each module is loaded."""
