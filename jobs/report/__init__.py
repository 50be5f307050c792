"""`report.html`: the offline page on which users review suggestions."""
