# shellcheck shell=bash
# A private PostgreSQL that listens only on a socket in its own folder. Needs setup.sh.

# The working directory changes because the user postgres may be unable to read the checkout.
server_run() (
    local program=$PG_BIN/$1
    shift
    cd "$SERVER" || exit
    if is_root; then sudo -u postgres "$program" "$@"; else "$program" "$@"; fi
)

# Arguments are lines for postgresql.conf. Points psql and pgbench at the new server.
start_server() {
    unset PGHOSTADDR PGSERVICE PGOPTIONS
    SERVER=$(new_server_folder)
    export PGHOST=$SERVER PGPORT=5432 PGUSER=postgres PGDATABASE=postgres
    server_run initdb --pgdata data --username postgres --auth trust --encoding UTF8 --locale C --no-sync >/dev/null
    printf '%s\n' "listen_addresses = ''" "unix_socket_directories = '$SERVER'" "port = $PGPORT" "$@" \
        >>"$SERVER/data/postgresql.conf"
    server_run pg_ctl --pgdata data --log log --silent start || die "the server did not start: $(cat "$SERVER/log")"
}

remove_server() {
    [[ -n ${SERVER:-} ]] || return 0
    server_run pg_ctl --pgdata data --mode immediate --silent stop || true
    rm -rf "$SERVER"
}

SERVER=
