"""What a study and a model folder keep, and its format versions."""
