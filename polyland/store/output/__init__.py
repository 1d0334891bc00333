"""Results as files and text for other programs."""
