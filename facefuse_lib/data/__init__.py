"""Scans, datasets and protocols, with their readers, writers and simulator."""

from facefuse_lib.data.dataset import Dataset, Fold
from facefuse_lib.data.scan import Scan, ScanSource

__all__ = ["Dataset", "Fold", "Scan", "ScanSource"]
