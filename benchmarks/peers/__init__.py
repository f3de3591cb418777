"""The same work as ours, written plainly with other libraries."""
