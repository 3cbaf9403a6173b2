"""The native back end: IR as machine code, through LLVM."""
