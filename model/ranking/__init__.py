"""Architecture-independent ranking of a block of queries against partitions of the positions."""
