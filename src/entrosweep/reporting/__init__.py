"""Answers as tables, figures and a page."""
