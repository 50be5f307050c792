"""JSON and YAML documents: parsing, the layouts of a taxonomy in them, and editing with a minimal diff."""
