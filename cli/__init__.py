"""The `taxograft` command line."""
