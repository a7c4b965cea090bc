"""Ranking statistics, and the ranking for a terminal, a page and a spreadsheet."""
