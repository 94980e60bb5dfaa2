"""Registered datasets, transforms and metrics."""
