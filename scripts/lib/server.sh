# shellcheck shell=bash
# A throwaway PostgreSQL server, which goes away when the script ends. Needs common.sh.

server_bindir() {
    local bindir=${PQB_TEST_BINDIR:-$("${PG_CONFIG:-pg_config}" --bindir)}
    # Debian's libpq can be newer than any server that is installed.
    if [[ ! -x $bindir/initdb && -z ${PQB_TEST_BINDIR:-} ]]; then
        bindir=$(printf '%s\n' /usr/lib/postgresql/*/bin/initdb | sort -V | tail -n 1)
        bindir=${bindir%/*}
    fi
    [[ -x $bindir/initdb ]] || die "found no PostgreSQL server: install the package postgresql"
    printf '%s\n' "$bindir"
}

# as_server_user COMMAND...: runs it in the server's folder. The server refuses to run as root.
as_server_user() (
    cd "$SERVER_DIR" || exit
    unset "${!PG@}"
    ((EUID != 0)) || set -- setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups "$@"
    HOME=$SERVER_DIR LC_ALL=C exec "$@"
)

server_ctl() {
    as_server_user "$SERVER_BINDIR/pg_ctl" -w -D data -l server.log "$@"
}

server_create() {
    local password
    password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
    (
        umask 077
        echo "$password" >"$SERVER_DIR/password"
        echo "*:*:*:postgres:$password" >"$SERVER_DIR/pgpass"
    )
    ((EUID != 0)) || chown -R nobody "$SERVER_DIR"
    quietly as_server_user "$SERVER_BINDIR/initdb" -D data --no-sync --encoding=UTF8 --locale=C \
        --username=postgres --pwfile=password --auth-local=trust --auth-host=scram-sha-256
}

# server_start [NAME=VALUE...]: starts a server with these settings, on 127.0.0.1 and a Unix
# socket. Sets SERVER_DSN (TCP), SERVER_DSN_UNIX, SERVER_PORT, SERVER_DIR and SERVER_BINDIR.
server_start() {
    local setting try common
    SERVER_BINDIR=$(server_bindir) || exit
    at_exit server_stop
    # Not TMPDIR: the server's user must reach it, and a socket's path must be short.
    SERVER_DIR=$(mktemp -d /tmp/pqbatch-server-XXXXXXXX) || exit
    say "Starting a throwaway server in $SERVER_DIR"
    server_create || die "cannot create a database cluster"
    for setting in listen_addresses=127.0.0.1 "unix_socket_directories=$SERVER_DIR" "$@"; do
        echo "${setting%%=*} = '${setting#*=}'"
    done >>"$SERVER_DIR/data/postgresql.conf"

    for ((try = 0; try < 5; try++)); do
        SERVER_PORT=$((15000 + RANDOM % 17000))
        server_ctl -o "-p $SERVER_PORT" start >/dev/null 2>&1 || continue
        common="port=$SERVER_PORT user=postgres dbname=postgres gssencmode=disable"
        export SERVER_DSN="host=127.0.0.1 $common sslmode=disable passfile=$SERVER_DIR/pgpass"
        export SERVER_DSN_UNIX="host=$SERVER_DIR $common"
        return 0
    done
    die "the server did not start: $(tail -n 5 "$SERVER_DIR/server.log")"
}

# A server that was starting when the script was stopped may have no pid file yet: hence the loop.
server_stop() {
    local try
    [[ -n ${SERVER_DIR:-} ]] || return 0
    for ((try = 0; try < 5; try++)); do
        server_ctl -m immediate stop >/dev/null 2>&1 || true
        rm -rf "$SERVER_DIR" 2>/dev/null && break
        sleep 1
    done
    SERVER_DIR=
}

# Only what server_start makes may be removed, whatever the environment holds.
SERVER_DIR=
