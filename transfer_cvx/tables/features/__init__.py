"""From a table's columns to the features that every domain shares."""
