"""Rivals that get more than the target view: a randomised source, and the target's reward."""
