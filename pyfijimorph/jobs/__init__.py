"""The jobs: one module for each command, and the lifecycle and helpers that they share."""
