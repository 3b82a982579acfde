"""The validated, immutable inputs of a job: files, classes, groups, regions and scale."""
