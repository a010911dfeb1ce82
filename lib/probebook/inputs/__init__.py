"""Users' own files and arrays, read and checked for the audit."""
