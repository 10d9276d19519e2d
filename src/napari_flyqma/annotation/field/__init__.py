"""The `field` method: a hidden Markov random field on the graph of adjacent cells."""
