"""The `best` preset: two fine-tuned language models that rerank the top positions of the feature ranker."""
