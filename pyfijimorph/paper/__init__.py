"""Reproduction of the main paper's tables and figures, compared with the published values."""
