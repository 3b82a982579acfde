"""Hypothesis tests and fitted distributions, on arrays and DataFrames."""
