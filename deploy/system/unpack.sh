#!/bin/sh
# Waldo's offline installer. Run it as `sudo sh FILE`; --help lists the options.
# A tar archive follows this script.
set -eu
read_archive() { tail -n +@FIRST_LINE@ "$0"; }
if [ "$(read_archive | sha256sum)" != "@SHA256@  -" ]; then
    echo "waldo: $0 is corrupt or truncated; copy it again" >&2
    exit 2
fi
# /tmp is often a tmpfs, so use /var/tmp.
bundle_directory=$(mktemp -d /var/tmp/waldo-bundle.XXXXXX) || {
    echo "waldo: cannot extract to /var/tmp; if the disk is read-only, make it writable first" >&2
    exit 2
}
trap 'rm -rf "$bundle_directory"' EXIT
trap 'exit 1' HUP INT TERM
read_archive | tar -x -m -C "$bundle_directory"
bash "$bundle_directory/deploy/install.sh" "$@"
exit
