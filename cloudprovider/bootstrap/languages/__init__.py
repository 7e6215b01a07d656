"""Fills placeholders, quoted so that whatever reads the text gets the value intact.

One language is often inside another: a shell command in YAML, or a config file in a here-document.
Each is a function of the text and the values, which hands such pieces on and quotes the result.
"""
