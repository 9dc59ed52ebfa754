"""The files and JSON documents that a sweep leaves."""
