"""Readers for scan and score files. Invalid input raises an `InputError` that names the file."""
