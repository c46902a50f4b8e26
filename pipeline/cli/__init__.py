"""The `waldo` command line. Each subcommand's module exports a click `command`."""
