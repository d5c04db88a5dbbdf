"""Enrolment, identification and verification, with a calibrated decision threshold."""

from facefuse_lib.recogniser.recogniser import Answer, Recogniser

__all__ = ["Answer", "Recogniser"]
