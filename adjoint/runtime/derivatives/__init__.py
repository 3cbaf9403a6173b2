"""The shadow tables, tapes and residuals that generated derivatives keep while they run."""
