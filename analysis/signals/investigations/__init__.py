"""Where an investigation knows better than a tier's long series. `answers` is the way in."""
