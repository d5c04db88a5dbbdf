"""Virtual subjects and a virtual scanner: the book's default data (chapter 2)."""

from facefuse_lib.data.simulation.appearance import Looks
from facefuse_lib.data.simulation.capture import Capture, Conditions
from facefuse_lib.data.simulation.datasets import (
    COOPERATIVE,
    HARD,
    LASER,
    SCANNERS,
    VARIED,
    SimulatedScan,
    boosted_set,
    capstone_set,
    decision_set,
    hard_set,
    simulate,
)
from facefuse_lib.data.simulation.head_model import EXPRESSIONS, Head, Person
from facefuse_lib.data.simulation.scanner import DEPTH_CAMERA, STRIPE, WARPED_STRIPE, Scanner, blend

__all__ = [
    "COOPERATIVE",
    "DEPTH_CAMERA",
    "EXPRESSIONS",
    "HARD",
    "LASER",
    "SCANNERS",
    "STRIPE",
    "VARIED",
    "WARPED_STRIPE",
    "Capture",
    "Conditions",
    "Head",
    "Looks",
    "Person",
    "Scanner",
    "SimulatedScan",
    "blend",
    "boosted_set",
    "capstone_set",
    "decision_set",
    "hard_set",
    "simulate",
]
