"""From a text corpus to counted dependency paths between nouns."""
