"""Training and validation of classifiers. Everything learned is fitted inside the fold."""
