"""`uv run --group benchmarks python -m benchmarks`. The figures are in docs/."""
