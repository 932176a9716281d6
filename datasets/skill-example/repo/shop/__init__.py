"""Helpers for a small web shop."""
