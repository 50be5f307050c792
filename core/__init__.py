"""Storage, hashing and array primitives. No torch at import, no Ray, and no knowledge of taxonomies."""
