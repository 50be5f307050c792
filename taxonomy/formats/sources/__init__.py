"""Row sources: each reads one file format as rows of text cells, and writes edited rows back."""
