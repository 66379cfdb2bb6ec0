"""The subcommands. Each imports its application only when it runs, so that --help is instant."""
