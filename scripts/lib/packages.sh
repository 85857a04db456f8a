# shellcheck shell=bash
# Installs Debian or Ubuntu packages. Needs common.sh.
# shellcheck disable=SC2034  # the lists are for the scripts that source this

BUILD_PACKAGES=(autoconf automake gcc libc6-dev libtool make)
# The PostgreSQL that PG_CONFIG names brings its own libpq and server.
LIBPQ_PACKAGES=(libpq-dev libssl-dev)
SERVER_PACKAGES=(postgresql)
if [[ -n ${PG_CONFIG:-} ]]; then
    LIBPQ_PACKAGES=()
    SERVER_PACKAGES=()
elif compgen -G '/usr/lib/postgresql/*/bin/initdb' >/dev/null; then
    SERVER_PACKAGES=()
fi
BUILD_PACKAGES+=("${LIBPQ_PACKAGES[@]}")

TEST_PACKAGES=(binutils g++ locales openssl perl pkg-config strace)
TEST_PACKAGES+=(bsdutils libmicrohttpd-dev libuv1-dev wrk) # examples
TEST_PACKAGES+=(krb5-admin-server krb5-kdc krb5-user) # GSS encryption
TEST_PACKAGES+=(bison bzip2 flex libipc-run-perl patch) # pgbench
TEST_PACKAGES+=(pgbouncer pgpool2)

# True for a package that is installed, or that an installed one provides.
is_installed() {
    # shellcheck disable=SC2016  # dpkg-query expands these
    dpkg-query -W -f '${db:Status-Status} ${Package} ${Provides},\n' 2>/dev/null |
        grep '^installed ' | tr -s ' ,' '\n' | grep -Fx -- "$1" >/dev/null
}

apt_install() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q -o DPkg::Lock::Timeout=300)
    if ((EUID != 0)); then
        command -v sudo >/dev/null || return
        sudo true || return
        apt=(sudo "${apt[@]}")
    fi
    # One broken source fails the update, though the others may have what is needed.
    quietly "${apt[@]}" update || true
    quietly "${apt[@]}" install -y --no-install-recommends "$@"
}

# need_packages NAME...: installs those that are missing, or ends the script and names them.
need_packages() {
    local package missing=()
    [[ -z ${PQB_NO_INSTALL:-} ]] || return 0
    if ! command -v dpkg-query >/dev/null; then
        say "This is not Debian or Ubuntu. Going on as if it had the likes of: $*"
        return 0
    fi
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    ((${#missing[@]} > 0)) || return 0

    say "Installing ${missing[*]}"
    apt_install "${missing[@]}" || die "cannot install packages. As root, run:
    apt-get install ${missing[*]}
If you have them from elsewhere, set PQB_NO_INSTALL=1."
}
