"""The benchmarks of docs/benchmarks.md, and the parts that the other scripts here share."""
