"""Support code for the book's chapters: claims, figures, exercises, homework and publishing."""

from facefuse_lib.course.claims import claim

__all__ = ["claim"]
