"""What every other part needs: errors, settings, source positions, names and optional packages."""
