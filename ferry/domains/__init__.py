"""Environments behind one batched interface, their shifts, and rendering."""
