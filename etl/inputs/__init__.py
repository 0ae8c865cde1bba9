"""Readers of the files that are not a store's log: sessions, id lists and taggings."""
