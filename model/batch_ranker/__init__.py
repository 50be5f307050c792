"""The second stage of the default model: it ranks parents again, given the whole batch and the feedback."""
