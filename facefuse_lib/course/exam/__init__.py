"""Printable exams: several versions of a paper, and their marking scheme."""
