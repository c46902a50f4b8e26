# shellcheck shell=bash
# Functions for install.sh that query and configure the coprocessor: OS, CPU, address and radios.

RADIO_RULES_FILE=/etc/udev/rules.d/99-waldo-radios.rules
NETWORK_MANAGER_FILE=/etc/NetworkManager/system-connections/waldo.nmconnection
NETWORKD_FILE=/etc/systemd/network/00-waldo.network
IFUPDOWN_FILE=/etc/network/interfaces.d/waldo

exit_with_error() {
    echo "waldo: $*" >&2
    exit 2
}

is_version_at_least() { printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# python_version is empty if Python is not installed. word_size is that of the user space, because a
# 32-bit Raspberry Pi OS has a 64-bit kernel.
check_system() {
    local word_size=$1 architecture=$2 glibc_version=$3 python_version=$4
    local fix="flash 64-bit Raspberry Pi OS, Debian 12 or 13, or Ubuntu 24.04"
    [[ $word_size == 64 ]] || exit_with_error "this is a $word_size-bit system; $fix"
    [[ $architecture == aarch64 || $architecture == x86_64 ]] ||
        exit_with_error "Waldo runs on aarch64 and x86_64, not on $architecture"
    is_version_at_least "$glibc_version" 2.35 ||
        exit_with_error "this system is too old: it has glibc $glibc_version, not 2.35; $fix"
    [[ $python_version ]] || return 0
    is_version_at_least "$python_version" 3.11 ||
        exit_with_error "this system is too old: it has Python $python_version, not 3.11 to 3.14; $fix"
    is_version_at_least 3.14 "$python_version" ||
        exit_with_error "this system is too new: it has Python $python_version, not 3.11 to 3.14; $fix"
}

# Prints the fast cores of a big.LITTLE CPU, or nothing if all cores have a similar capacity.
# Argument: the sysfs CPU directory.
list_fast_cores() {
    grep -Hs . "$1"/cpu[0-9]*/cpu_capacity |
        sed -E 's|.*/cpu([0-9]+)/cpu_capacity:|\1 |' | sort -n |
        awk '{ capacity[$1] = $2; if ($2 > max_capacity) max_capacity = $2 }
            END {
                for (core = 0; core < NR; core++)
                    if (capacity[core] > 0.75 * max_capacity) cores = cores (count++ ? " " : "") core
                if (count < NR) print cores
            }' || true
}

format_team_address() { echo "10.$((10#$1 / 100)).$((10#$1 % 100)).11"; }

is_field_of_view() {
    [[ $1 =~ ^(170(\.0+)?|([1-9][0-9]?|1[0-6][0-9])(\.[0-9]+)?)$ ]]
}

has_lens_setting() { grep -qsiE '^[^#]*(fov[_-]deg|calibration) *=' "$1"; }

is_ipv4_address() {
    local octet='(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])'
    [[ $1 =~ ^($octet\.){3}$octet$ ]]
}

# Replaces a file with standard input. A power cut leaves either the old or the new contents.
# Arguments: the path, and optionally the mode.
write_atomically() {
    local temporary_file
    temporary_file=$(dirname "$1")/.waldo-partial
    install -D -m "${2:-644}" /dev/stdin "$temporary_file"
    sync "$temporary_file"
    mv "$temporary_file" "$1"
    sync "$(dirname "$1")"
}

# Prints the first Ethernet interface that has a carrier, or else the first one.
find_ethernet_interface() {
    local interface
    for interface in /sys/class/net/e*; do
        [[ $(cat "$interface/carrier" 2>/dev/null) != 1 ]] || { basename "$interface" && return; }
    done
    for interface in /sys/class/net/e*; do
        [[ ! -e $interface ]] || { basename "$interface" && return; }
    done
    exit_with_error "--address needs an Ethernet interface, and this coprocessor has none"
}

# Takes effect at the next boot, because an immediate change could drop the installer's SSH session.
# DHCP stays enabled, so that the coprocessor is also reachable on other networks.
set_static_address() {
    local interface
    rm -f "$NETWORK_MANAGER_FILE" "$NETWORKD_FILE" "$IFUPDOWN_FILE"
    [[ $1 != none ]] || return 0
    interface=$(find_ethernet_interface)
    if systemctl is-active --quiet NetworkManager; then
        # With a finite dhcp-timeout, NetworkManager drops both addresses when DHCP fails.
        printf '%s\n' '[connection]' id=waldo type=ethernet "interface-name=$interface" \
            autoconnect-priority=100 autoconnect-retries=0 \
            '[ipv4]' method=auto "address1=$1/24" dhcp-timeout=2147483647 \
            '[ipv6]' method=link-local | write_atomically "$NETWORK_MANAGER_FILE" 600
    elif systemctl is-active --quiet systemd-networkd; then
        printf '%s\n' '[Match]' "Name=$interface" '[Network]' "Address=$1/24" DHCP=ipv4 |
            write_atomically "$NETWORKD_FILE"
    elif grep -qs '^source.*interfaces\.d' /etc/network/interfaces; then
        printf '%s\n' "auto $interface:1" "iface $interface:1 inet static" "    address $1/24" |
            write_atomically "$IFUPDOWN_FILE"
    else
        exit_with_error "no supported network manager was found; set the address $1/24 manually"
    fi
    echo "From the next boot, $interface has the address $1."
}

set_radios() {
    local soft_block_file
    if [[ $1 == off ]]; then
        write_atomically "$RADIO_RULES_FILE" <"$(dirname "${BASH_SOURCE[0]}")/radios.rules"
        echo "From the next boot, Wi-Fi and Bluetooth are off."
    elif [[ -e $RADIO_RULES_FILE ]]; then
        rm "$RADIO_RULES_FILE"
        udevadm control --reload 2>/dev/null || true
        # Otherwise systemd-rfkill restores the blocked state at boot.
        for soft_block_file in /sys/class/rfkill/*/soft; do
            [[ ! -w $soft_block_file ]] || echo 0 >"$soft_block_file"
        done
    fi
}
