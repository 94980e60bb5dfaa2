"""Ground truth, detections, scenes and tiles, in NumPy alone."""
