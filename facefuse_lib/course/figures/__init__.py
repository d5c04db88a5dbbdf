"""Plotting code, one module per chapter. Its functions take precomputed results or callbacks."""
