"""The rules that turn confidence sets into one answer."""
