"""Layers that show a study. Each follows the state, and sends what the user draws on it back as an edit."""
