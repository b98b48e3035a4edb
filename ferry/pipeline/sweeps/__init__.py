"""Many runs at once: tasks by methods by seeds by settings."""
