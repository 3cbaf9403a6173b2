"""The recording, the rewriter, and the choice of what a call runs."""
