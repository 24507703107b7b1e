#!/bin/sh
# Copies freshet from this unpacked tarball into a PostgreSQL.
#
#   ./install [path to its pg_config]
set -eu
here=$(dirname "$0")
pg_config=${1:-pg_config}

die() { echo "error: $*" >&2; exit 1; }

command -v "$pg_config" >/dev/null || die "$pg_config is not a program; give the path of your server's pg_config"
wanted=$(cat "$here/PG_VERSION")
version=$("$pg_config" --version)
case $version in
"PostgreSQL $wanted"[!0-9]*) ;;
*) die "this freshet is for PostgreSQL $wanted, and $pg_config is for $version" ;;
esac

libraries=$("$pg_config" --pkglibdir)
scripts=$("$pg_config" --sharedir)/extension
programs=$("$pg_config" --bindir)
for folder in "$libraries" "$scripts" "$programs"; do
    [ -w "$folder" ] || die "cannot write to $folder; run this with sudo"
done

# A running server has the old library mapped, so that file is replaced in one step and never written to.
install -m 755 "$here/lib/freshet.so" "$libraries/freshet.so.new"
mv -f "$libraries/freshet.so.new" "$libraries/freshet.so"
install -m 644 "$here"/extension/* "$scripts"
install -m 755 "$here/bin/freshet-dashboard" "$programs"
echo "Installed. In each database run CREATE EXTENSION freshet, or ALTER EXTENSION freshet UPDATE."
echo "$programs/freshet-dashboard serves the dashboard."
