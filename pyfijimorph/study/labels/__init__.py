"""Resolution of each sample's class and group. docs/classes.md describes the rules."""
