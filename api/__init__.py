"""The public Python API, which the root package exports."""
