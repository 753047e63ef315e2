"""Commands that look after the bank."""
