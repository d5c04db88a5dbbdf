"""Test cases and reference solutions for the exercises, one module per chapter."""
