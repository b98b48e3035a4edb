"""Datasets in other tools' formats: reading, writing, matching, inspecting and mixing them."""
