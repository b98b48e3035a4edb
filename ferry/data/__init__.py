"""Transitions, the spaces they live in, their store and replay."""
