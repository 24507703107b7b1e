# shellcheck shell=bash
# Installs what the scripts need, skipping what is there. Sourcing it moves to the checkout's root.
#
#   PG_CONFIG          the PostgreSQL to build for (default: the newest one installed from Debian)
#   CARGO_TARGET_DIR   where cargo builds (default: target, with a folder in it for each further server)

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

PGRX_VERSION=0.18.1
CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/freshet
PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin

say() { printf '\n==> %s\n' "$*" >&2; }
die() { printf 'error: %s\n' "$*" >&2; exit 1; }
is_root() { [[ $EUID -eq 0 ]]; }
as_root() { if is_root; then "$@"; else sudo "$@"; fi; }
manifest() { sed -n "s/^$1 = \"\(.*\)\"/\1/p" Cargo.toml; }

need_packages() {
    local package missing=()
    command -v dpkg-query >/dev/null || die "this script installs Debian packages, so it needs Debian or Ubuntu"
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    say "Installing ${missing[*]}"
    as_root apt-get update -qq
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# shellcheck source=scripts/lib/postgres.sh
source scripts/lib/postgres.sh

need_rust_component() {
    local command=$1 component=$2
    cargo "$command" --version &>/dev/null || rustup component add "$component"
}

need_pgrx() {
    command -v cargo >/dev/null || die "cargo is not on the PATH; install Rust first"
    need_packages build-essential clang libclang-dev libpq-dev libssl-dev pkg-config sudo
    need_rust_component fmt rustfmt # pgrx formats the bindings that it generates.
    if [[ $(cargo pgrx --version 2>/dev/null) != "cargo-pgrx $PGRX_VERSION" ]]; then
        say "Installing cargo-pgrx $PGRX_VERSION"
        # The tool's own speed does not matter, and unoptimized it builds in a fraction of the time.
        CARGO_PROFILE_RELEASE_OPT_LEVEL=0 env -u CARGO_TARGET_DIR \
            cargo install --locked cargo-pgrx --version "=$PGRX_VERSION"
    fi
    # Registering a server rewrites pgrx's configuration, which rebuilds the bindings of every version:
    # minutes of work. So only the first is registered, and the others are named in the environment.
    [[ -f ${PGRX_HOME:-$HOME/.pgrx}/config.toml ]] || cargo pgrx init --no-run "--$PG_FEATURE" "$PG_CONFIG"
    local registered
    unset PGRX_PG_CONFIG_PATH
    registered=$(cargo pgrx info pg-config "$PG_FEATURE" 2>/dev/null) || registered=false
    if [[ $("$registered" --bindir 2>/dev/null) != "$PG_BIN" ]]; then
        export PGRX_PG_CONFIG_PATH=$PG_BIN/pg_config CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target/$PG_FEATURE}
    fi
}

# The argument, if any, is a major version of PostgreSQL.
# shellcheck disable=SC2120
need_toolchain() {
    need_postgres "${1:-}"
    need_pgrx
}

# Puts pytest, ruff, mypy and dbt on the PATH.
need_python() {
    local venv=$CACHE/venv
    if ! cmp -s tests/requirements.txt "$venv/requirements.txt" || ! "$venv/bin/python" -c '' 2>/dev/null; then
        say "Installing the Python tools in $venv"
        python3 -c 'import ensurepip, venv' 2>/dev/null || need_packages python3 python3-venv
        python3 -m venv --clear "$venv"
        "$venv/bin/pip" install --quiet --requirement tests/requirements.txt
        cp tests/requirements.txt "$venv/"
    fi
    command -v git >/dev/null || need_packages git # dbt fetches packages with it.
    PATH=$venv/bin:$PATH
}

# Installs the linters of the dashboard's page. Building freshet needs no Node.js.
need_page_tools() {
    local folder=dashboard/page
    command -v npm >/dev/null || need_packages nodejs npm
    if ! cmp -s "$folder/package-lock.json" "$folder/node_modules/installed-lock.json"; then
        say "Installing the JavaScript tools in $folder/node_modules"
        npm ci --prefix "$folder" --silent --ignore-scripts --no-audit --no-fund
        cp "$folder/package-lock.json" "$folder/node_modules/installed-lock.json"
    fi
}

can_write_extensions() {
    [[ -w $("$PG_CONFIG" --pkglibdir) && -w $("$PG_CONFIG" --sharedir)/extension ]]
}

# Arguments go to `cargo pgrx install`.
install_extension() {
    can_write_extensions || set -- --sudo "$@"
    say "Building freshet and installing it for $("$PG_CONFIG" --version)"
    cargo pgrx install --pg-config "$PG_CONFIG" "${FEATURES[@]}" "$@"
}

# Builds freshet-dashboard and prints its path. The argument is --release, or absent.
build_dashboard() {
    local profile=${1:---debug}
    say "Building freshet-dashboard"
    cargo build --package freshet-dashboard "$@" >&2 || die "freshet-dashboard did not build"
    echo "${CARGO_TARGET_DIR:-target}/${profile#--}/freshet-dashboard"
}

# Puts freshet-dashboard beside PostgreSQL's programs. The argument is --release, or absent.
# shellcheck disable=SC2120
install_dashboard() {
    local built install=(install)
    built=$(build_dashboard "$@")
    [[ -w $PG_BIN ]] || install=(as_root install)
    "${install[@]}" -m 755 "$built" "$PG_BIN/"
}

# Prints the path of a new folder in which a server may keep its data and its socket.
new_server_folder() {
    local folder
    folder=$(mktemp -d -t freshet.XXXXXX)
    if is_root; then chown postgres "$folder"; fi
    echo "$folder"
}
