"""`taxograft submit` and `taxograft job`: runs a command as a Ray job."""
