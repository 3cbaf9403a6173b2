"""What generated code calls to keep shadows, tapes and residuals."""
