"""Networks, learned models, and the one Policy type with its file."""
