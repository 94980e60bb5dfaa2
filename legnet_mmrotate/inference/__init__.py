"""Running a trained model on any image."""
