"""NumPy and Numba implementations of Fiji's plugins, with pixel-identical output.

Identical output requires identical floating-point rounding. Explicit float32 casts and the order of
summation reproduce the plugins' arithmetic; an algebraically equivalent formula would change some
pixels.
"""
