"""File formats that may need ImageJ, Bio-Formats or Weka. They build on the readers in `io`."""
