"""`--check sync`: instructions that need their lanes or waves to arrive together, where they do not.

A card only counts the waves at a barrier, and ignores EXEC there. So it runs such code without complaint,
and pairs up other barriers than the source meant.
"""
