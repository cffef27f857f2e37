"""Pickles of format 1 may name this module, so it stays."""

from .._engine.rows import BadRowError as BadRowError
