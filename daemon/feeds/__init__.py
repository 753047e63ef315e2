"""Each feed turns one protocol into stream events."""
