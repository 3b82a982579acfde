"""Image file readers. Each yields a `Plane`, which applies the shared colour handling."""
