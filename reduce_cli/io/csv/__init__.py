"""CSV and TSV, as people save them.

The text is split once into cells, which are spooled. Each column is then profiled whole, its type is
inferred from the profile, and its cells are converted.
"""
