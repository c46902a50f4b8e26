"""The config file: loading, overriding, editing, saving and backing up."""
