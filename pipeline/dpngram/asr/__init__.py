"""Speech recognition from transcribed sentences: word times, spellings, a draft and gloss hints."""
