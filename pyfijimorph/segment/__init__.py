"""Image enhancement, segmentation, label-image operations and segmentation metrics."""
