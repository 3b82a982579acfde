"""File readers and writers that need no Java. `bridge.formats` has those that do."""
