"""Tables on disk: reading them in batches, encoding them, and saving what was learnt."""
