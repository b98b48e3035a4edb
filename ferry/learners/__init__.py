"""Ways to get a source policy."""
