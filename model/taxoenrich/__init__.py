"""TaxoEnrich as published, with its ablations and baselines."""
