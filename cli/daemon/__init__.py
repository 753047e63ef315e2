"""Commands that run the daemon or talk to it."""
