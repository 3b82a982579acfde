"""CSV, TSV and XLSX readers that tolerate manually edited files, and the matching writers."""
