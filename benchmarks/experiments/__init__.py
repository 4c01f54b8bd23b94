"""The papers' experiments. Run each as ``python -m benchmarks.experiments.<name>``."""
