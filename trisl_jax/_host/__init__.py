"""The edge of the library: files, hosts, batching and progress. Nothing here knows about radar."""
