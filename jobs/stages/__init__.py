"""The stages that jobs share: input validation, query staging, embedding, training, suggestion and evaluation."""
