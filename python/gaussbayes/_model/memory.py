"""Pickles of format 1 may name this module, so it stays."""

from .._support import TooLargeError as TooLargeError
