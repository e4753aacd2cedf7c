"""A stand-in for `dolt sql-server`: the MySQL protocol on loopback, SQLite behind it.

It is just enough for the real bd 0.62. Unlike Dolt it has no history and no merges,
and it serialises writers.
"""
