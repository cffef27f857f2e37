"""The choice of a model by cross-validation."""
