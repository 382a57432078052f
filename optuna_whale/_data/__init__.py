"""Reading data, in three steps, and splitting and scaling it.

`formats` turns bytes into cells, which stay text. `layouts` arranges them as cases or as a series.
`table` gives each column its role, and only then does `columns` read it as numbers or times.
"""
