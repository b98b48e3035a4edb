"""The image translator: from a camera to the source's state."""
