"""The networks that classify word pairs, and their inputs."""
