"""Errors, settings, atomic files and random streams. Nothing here imports torch."""
