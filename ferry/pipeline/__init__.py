"""Task files, the run folder, and one module for each stage."""
