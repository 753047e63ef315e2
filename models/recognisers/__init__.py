"""The recognisers: each turns speech into statistics, and statistics into raw scores."""
