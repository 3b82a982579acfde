"""Measurement of label images: per-object tables, and per-sample summaries."""
