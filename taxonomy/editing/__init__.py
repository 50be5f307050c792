"""From a reviewer's decisions to a validated patch, and the verification of the patched file."""
