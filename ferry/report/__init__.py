"""Statistics, plots, videos and the page."""
