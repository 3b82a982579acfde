"""Fitting models to annotated images. Arrays in, models out."""
