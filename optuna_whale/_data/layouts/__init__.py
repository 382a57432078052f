"""The ways in which people arrange cases and readings in a table, an array or a folder."""
