# shellcheck shell=bash
# Functions for install.sh that create a release: a virtual environment with Waldo installed.

get_python_version() { /usr/bin/python3 -c 'import sys; print(*sys.version_info[:2], sep=".")'; }

# Arguments: the extracted bundle's directory, and the release directory.
install_from_bundle() {
    local wheel_directory pip_wheel version
    [[ -x /usr/bin/python3 ]] || install_python "$1"
    version=$(get_python_version)
    wheel_directory=$1/wheels/$(uname -m)-$version
    [[ -d $wheel_directory ]] || exit_with_error "this bundle is for $(basename "$1"/wheels/*);" \
        "build one with: waldo bundle --arch $(uname -m) --python $version"
    # Running pip from its wheel avoids a dependency on the python3-venv package.
    /usr/bin/python3 -m venv --without-pip "$2"
    pip_wheel=$(echo "$wheel_directory"/pip-*.whl)
    "$2/bin/python" "$pip_wheel/pip" --isolated install --quiet --no-index --no-cache-dir \
        --disable-pip-version-check --find-links "$wheel_directory" waldo-vision
    cp "$1/release-id" "$2/"
    link_libatomic_substitute "$2"
}

# Arguments: the checkout's directory, and the release directory. Needs internet access.
install_from_checkout() {
    if ! /usr/bin/python3 -c 'import ensurepip' 2>/dev/null; then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install -y python3-venv
    fi
    /usr/bin/python3 -m venv "$2"
    "$2/bin/pip" install --quiet --no-cache-dir --disable-pip-version-check \
        --constraint "$1/constraints.txt" "$1"
    link_libatomic_substitute "$2"
}

# Installs only the missing packages, so that no system package is replaced.
install_python() {
    local codename package missing_packages=()
    codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    [[ -d $1/packages/$codename ]] || exit_with_error "this system has no Python; install python3 with" \
        "apt, or build a bundle for Debian $codename with: waldo bundle --debian-mirror URL"
    for package in "$1/packages/$codename"/*.deb; do
        dpkg-query --status "$(dpkg-deb --field "$package" Package)" 2>/dev/null |
            grep -q '^Status: .* installed' || missing_packages+=("$package")
    done
    DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-remove --no-install-recommends \
        -o APT::Sandbox::User=root "${missing_packages[@]}" >/dev/null
}

# On Arm, RobotPy's libraries link against libatomic but use none of its symbols, so a symlink to
# libgcc_s satisfies the loader. A bundle cannot include libatomic1, because that package requires
# the exact version of the system's other GCC libraries.
link_libatomic_substitute() {
    local libraries libgcc_path directory
    libraries=$(ldconfig --print-cache)
    [[ $libraries != *libatomic.so.1* ]] || return 0
    libgcc_path=$(awk '$1 == "libgcc_s.so.1" { print $NF; exit }' <<<"$libraries")
    for directory in "$1"/lib/python3*/site-packages/native/*/lib; do
        ln -s "$libgcc_path" "$directory/libatomic.so.1"
    done
}
