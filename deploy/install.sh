#!/bin/bash
# Installs, upgrades or removes Waldo on a coprocessor. It is idempotent.
# It runs from a checkout, from an extracted bundle, or as /opt/waldo/current/deploy/install.sh.
set -euo pipefail
shopt -s inherit_errexit
umask 022
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

SOURCE_ROOT=$(dirname "$(dirname "$(realpath "$0")")")
# shellcheck source=deploy/system/board.sh
source "$SOURCE_ROOT/deploy/system/board.sh"
# shellcheck source=deploy/system/release.sh
source "$SOURCE_ROOT/deploy/system/release.sh"

RELEASES_DIRECTORY=/opt/waldo/releases
CURRENT_LINK=/opt/waldo/current
STATE_DIRECTORY=/var/lib/waldo
CONFIG_FILE=$STATE_DIRECTORY/waldo.toml
JOURNALD_FILE=/etc/systemd/journald.conf.d/waldo.conf
UNIT_FILE=/usr/local/lib/systemd/system/waldo.service
# Overrides UNIT_FILE until the next boot, so a power cut during an upgrade restores the old release.
CANDIDATE_UNIT_FILE=/run/systemd/system/waldo.service
HEALTH_CHECK_DURATION_S=6 # Longer than WatchdogSec in waldo.service.
MIN_FREE_MB=1000
export WALDO_PASSWORD_FILE=/etc/waldo/password.json

print_usage() {
    cat <<'END'
Install or upgrade Waldo. A first installation prompts for missing options.

  --team NUMBER          team number, which sets the robot's addresses
  --server HOST[:PORT]   a NetworkTables server to use instead
  --address ADDRESS      a static IP address such as 10.12.34.12, "team" for 10.TE.AM.11, or "none"
  --fov DEGREES          horizontal field of view, for each camera with no fov_deg or calibration
  --radios on|off        Wi-Fi and Bluetooth
  --settings FILE        restore a Waldo backup, unless it conflicts with changes made on this robot
  --uninstall            remove Waldo, but keep settings, models and recordings
  --purge                remove those too

Without a terminal it does not prompt, and reads the initial web password from standard input.
END
}

# parse_options assigns the first six by option name.
team='' server='' address='' fov='' radios='' settings=''
removal_mode='' password='' release_directory='' rollback_pending=''

parse_options() {
    while (($#)); do
        case $1 in
        --team | --server | --address | --fov | --radios | --settings)
            [[ -n ${2:-} ]] || exit_with_error "$1 needs a value"
            printf -v "${1#--}" %s "$2"
            shift
            ;;
        --uninstall) removal_mode=${removal_mode:-uninstall} ;;
        --purge) removal_mode=purge ;;
        -h | --help) print_usage && exit ;;
        *) exit_with_error "unknown option $1; see --help" ;;
        esac
        shift
    done
}

check_preconditions() {
    check_system "$(getconf LONG_BIT)" "$(uname -m)" "$(getconf GNU_LIBC_VERSION | cut -d' ' -f2)" \
        "$(get_python_version 2>/dev/null || true)"
    ((EUID == 0)) || exit_with_error "run this with sudo"
    [[ -d /run/systemd/system ]] || exit_with_error "Waldo needs a system that was booted with systemd"
    [[ -w /etc && $(findmnt --noheadings --first-only --output FSTYPE /) != overlay* ]] ||
        exit_with_error "the root file system is read-only or an overlay; make it writable, and reboot"
    exec 9>/run/waldo-install.lock
    flock --nonblock 9 || exit_with_error "another installation is running; wait for it to finish"
}

confirm_choice() {
    local answer
    read -rp "$1 [y/N] " answer
    [[ $answer == [yY]* ]]
}

# Prompts for missing options and validates all of them, before the slow steps start.
resolve_options() {
    if [[ ! -e $CONFIG_FILE && -z $team$server$settings ]]; then
        [[ -t 0 ]] || exit_with_error "pass --team NUMBER or --server HOST"
        until [[ $team ]]; do read -rp "Team number: " team; done
    fi
    [[ -z $team || -z $server ]] || exit_with_error "pass --team or --server, not both"
    [[ -z $team || ($team =~ ^[0-9]{1,5}$ && $((10#$team)) -ge 1 && $((10#$team)) -le 25599) ]] ||
        exit_with_error "--team must be from 1 to 25599 (got $team)"
    if [[ -t 0 && -z $fov$settings ]] && ! has_lens_setting "$CONFIG_FILE"; then prompt_fov; fi
    [[ -z $fov ]] || is_field_of_view "$fov" ||
        exit_with_error "--fov must be from 1 to 170 degrees (got $fov)"
    if [[ -t 0 && ! -e $UNIT_FILE ]]; then
        if [[ $team && -z $address ]] &&
            confirm_choice "Use the static address $(format_team_address "$team")?"; then
            address=team
        fi
        if [[ -z $radios ]] && confirm_choice "Turn Wi-Fi and Bluetooth off, as FRC requires?"; then
            radios=off
        fi
    fi
    [[ $address != team || $team ]] || exit_with_error "--address team needs --team NUMBER"
    [[ $address != team ]] || address=$(format_team_address "$team")
    [[ $address =~ ^(none)?$ ]] || is_ipv4_address "$address" ||
        exit_with_error "--address must be an IPv4 address, team or none (got $address)"
    [[ $radios =~ ^(on|off)?$ ]] || exit_with_error "--radios must be on or off (got $radios)"
    [[ -z $settings || -f $settings ]] || exit_with_error "--settings file $settings does not exist"
    [[ -e $WALDO_PASSWORD_FILE ]] || prompt_password
}

prompt_fov() {
    echo "Angles need the camera's horizontal (not diagonal) field of view, from its data sheet."
    echo "If you do not know it, or your cameras differ, press Enter and set it on the web page."
    while read -rp "Field of view in degrees: " fov && [[ $fov ]] && ! is_field_of_view "$fov"; do
        echo "Type a number from 1 to 170, such as 62.5."
    done
}

prompt_password() {
    local confirmation=''
    until ((${#password} >= 8)) && [[ $password == "$confirmation" ]]; do
        if [[ -t 0 ]]; then
            [[ -z $password ]] || echo "The password is too short, or the two entries differ."
            IFS= read -rsp "Choose a password for Waldo's web page (8 or more characters): " password
            IFS= read -rsp $'\n'"Again: " confirmation && echo
        else
            IFS= read -r password || true
            ((${#password} >= 8)) ||
                exit_with_error "pass a web password of 8 or more characters on standard input"
            confirmation=$password
        fi
    done
}

create_service_user() {
    id waldo &>/dev/null ||
        useradd --system --user-group --home-dir "$STATE_DIRECTORY" --shell /usr/sbin/nologin waldo
    usermod --append --groups video waldo
    install -d -o waldo -g waldo "$STATE_DIRECTORY" /var/cache/waldo /etc/waldo
}

# Runs a release's Python as the service user. Arguments: the release directory, then Python's.
run_release_python() {
    (cd / && XDG_CACHE_HOME=/var/cache/waldo runuser -u waldo -- "$1/bin/python" "${@:2}")
}

create_release() {
    mkdir -p "$RELEASES_DIRECTORY"
    remove_unused_releases
    (($(df -m --output=avail "$RELEASES_DIRECTORY" | tail -n 1) >= MIN_FREE_MB)) ||
        exit_with_error "installation needs $MIN_FREE_MB MB of free disk space;" \
            "delete recordings from $STATE_DIRECTORY/recordings"
    # The name is random because a coprocessor's date is often wrong.
    release_directory=$(mktemp -d "$RELEASES_DIRECTORY/XXXXXXXX")
    rollback_pending=yes
    chmod 755 "$release_directory"
    echo "Installing Waldo's packages."
    if [[ -d $SOURCE_ROOT/wheels ]]; then
        install_from_bundle "$SOURCE_ROOT" "$release_directory"
    else
        install_from_checkout "$SOURCE_ROOT" "$release_directory"
    fi
    cp -r "$SOURCE_ROOT/deploy" "$release_directory/"
    chmod -R a+rX,go-w "$release_directory/deploy"
    echo "Compiling the detectors for this CPU. This takes a few minutes on a Raspberry Pi."
    nice "$release_directory/bin/python" -I -m pipeline.cli.install_steps compile
    sync --file-system "$release_directory"
}

remove_unused_releases() {
    local directory
    for directory in "$RELEASES_DIRECTORY"/*; do
        [[ $directory -ef $CURRENT_LINK ]] ||
            grep -qsF "$directory/" "$UNIT_FILE" "$CANDIDATE_UNIT_FILE" || rm -rf "$directory"
    done
}

sync_config() {
    run_release_python "$release_directory" -m pipeline.cli.install_steps configure "$CONFIG_FILE" \
        "$@" ${team:+--team "$team"} ${server:+--server "$server"} ${fov:+--fov "$fov"} \
        ${settings:+--settings -} <"${settings:-/dev/null}"
}

render_unit() {
    sed -e "s|@RELEASE@|$release_directory|" \
        -e "s|@CORES@|$(list_fast_cores /sys/devices/system/cpu)|" \
        "$release_directory/deploy/system/waldo.service"
}

# Succeeds if the service starts, and then runs for HEALTH_CHECK_DURATION_S without a restart.
# Waldo notifies systemd that it has started once every camera loop has published.
restart_and_verify_service() {
    local invocation_id
    systemctl daemon-reload
    systemctl restart waldo 2>/dev/null || return
    invocation_id=$(systemctl show --property InvocationID waldo)
    sleep "$HEALTH_CHECK_DURATION_S"
    systemctl is-active --quiet waldo &&
        [[ $(systemctl show --property InvocationID waldo) == "$invocation_id" ]]
}

# This also runs in the previously installed release, so it may use only public commands.
check_config() { run_release_python "$1" -m pipeline check --config "$CONFIG_FILE"; }

verify_release() {
    if [[ -e $CURRENT_LINK ]] && check_config "$CURRENT_LINK" &>/dev/null; then
        # The second call runs only after a failure, to print its output.
        check_config "$release_directory" &>/dev/null || check_config "$release_directory" ||
            exit_with_error "the new version cannot load this robot's config"
    fi
    echo "Testing the new version."
    render_unit >"$CANDIDATE_UNIT_FILE"
    restart_and_verify_service || exit_with_service_log "the new version failed to start"
}

exit_with_service_log() {
    journalctl --boot --unit waldo --lines 20 --no-hostname --no-pager >&2
    exit_with_error "$1; see its log above"
}

commit_release() {
    render_unit | write_atomically "$UNIT_FILE"
    rollback_pending=''
    ln -sfn "$release_directory" "$CURRENT_LINK.new" && mv -T "$CURRENT_LINK.new" "$CURRENT_LINK"
    write_atomically /usr/local/bin/waldo 755 <"$release_directory/deploy/system/waldo"
    write_atomically "$JOURNALD_FILE" <"$release_directory/deploy/system/journald.conf"
    rm -f "$CANDIDATE_UNIT_FILE"
    systemctl enable --quiet waldo
    systemctl restart systemd-journald
    journalctl --flush
    remove_unused_releases
}

roll_back_release() {
    [[ $rollback_pending ]] || return 0
    set +e
    trap '' HUP INT TERM PIPE
    if [[ -e $CANDIDATE_UNIT_FILE ]]; then
        systemctl stop waldo
        rm "$CANDIDATE_UNIT_FILE"
        systemctl daemon-reload
        [[ ! -e $UNIT_FILE ]] || systemctl start waldo
    fi
    rm -rf "$release_directory"
    [[ ! -e $UNIT_FILE ]] || echo "waldo: the previous version is still installed" >&2
}

install_waldo() {
    resolve_options
    create_service_user
    trap roll_back_release EXIT
    trap 'exit 1' HUP INT TERM PIPE
    if [[ -e $SOURCE_ROOT/pyvenv.cfg ]]; then release_directory=$SOURCE_ROOT; else create_release; fi
    sync_config --dry-run
    [[ -z $password ]] || run_release_python "$release_directory" -m pipeline password <<<"$password"
    if [[ ! -e $UNIT_FILE ]]; then
        sync_config
        team='' server='' fov='' settings=''
    fi
    [[ -z $rollback_pending ]] || verify_release
    commit_release
    # The config changes only after the commit, because the old release might not be able to load it.
    if [[ $team$server$fov$settings || ! -e $CONFIG_FILE ]]; then
        sync_config
        restart_and_verify_service || exit_with_service_log "Waldo failed to start with the new config"
    fi
    systemctl start waldo
    [[ -z $address ]] || set_static_address "$address"
    [[ -z $radios ]] || set_radios "$radios"
    sync
    echo "Waldo is running, and starts at boot. Its web page is on port 5800. Check it with \`waldo doctor\`."
}

uninstall_waldo() {
    systemctl disable --now --quiet waldo 2>/dev/null || true
    set_static_address none
    set_radios on
    rm -rf "$UNIT_FILE" "$CANDIDATE_UNIT_FILE" "$JOURNALD_FILE" /usr/local/bin/waldo /opt/waldo \
        /var/cache/waldo
    systemctl daemon-reload
    if [[ $removal_mode == purge ]]; then
        rm -rf "$STATE_DIRECTORY" /etc/waldo /etc/systemd/system/waldo.service.d
        ! id waldo &>/dev/null || userdel waldo
        echo "Waldo is removed, with its settings, models and recordings."
    else
        echo "Waldo is removed. Its settings, models and recordings are still in $STATE_DIRECTORY."
    fi
}

parse_options "$@"
check_preconditions
if [[ $removal_mode ]]; then uninstall_waldo; else install_waldo; fi
