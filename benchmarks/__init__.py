"""Benchmarks against baselines. Run each as `python -m benchmarks.NAME`."""
