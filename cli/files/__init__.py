"""Commands that listen to recordings."""
