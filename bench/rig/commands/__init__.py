"""The subcommands of bench/run. Each module has `arguments(add)` and `main(args)`."""
