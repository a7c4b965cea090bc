"""Words, tables, charts and pages."""
