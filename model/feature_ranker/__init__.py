"""The default architecture: retrieval of candidate nodes, (query, node) features, and a small network."""
