"""Did this one change to my agent pipeline earn its cost? The Python API is `niki_ablate.api`."""

__version__ = "0.1.0"
