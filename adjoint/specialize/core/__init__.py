"""Abstract values and their types, the state of the specializer, guards, and control flow."""
