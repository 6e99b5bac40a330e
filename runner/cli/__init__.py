"""The command line: arguments, subcommands and terminal output."""
