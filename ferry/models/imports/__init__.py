"""Policies from other tools, read without running any code from their files."""
