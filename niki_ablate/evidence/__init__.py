"""Evidence on disk: manifests and grades, and the results of other tools read into the same records."""
