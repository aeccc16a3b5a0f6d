"""The step after clustering in a run with transcribed sentences: it merges their words and the draft's into the terms.

The clustered terms compare sound precisely, but many are fragments or phrases, and a word is split by speaker. The
draft has whole words from every speaker, but misspells some. Each source gives groups of tokens; groups that sound
alike and agree in spelling or position are merged, and each token is then tested against the merged terms.
"""
