#!/bin/sh
# Set up a Gitea in the current folder, which holds the program and its settings, and serve until
# stdin ends. That happens however the tests end, so nothing outlives them.
set -eu

home=$PWD
trap 'cd / && rm -rf "$home"' EXIT

./gitea -c app.ini migrate
for user in owner grid writer stranger; do
    admin=false
    [ "$user" != owner ] || admin=true
    ./gitea -c app.ini admin user create --username "$user" --password made-up-password \
        --email "$user@example.test" --admin="$admin" --must-change-password=false
done
token() {
    ./gitea -c app.ini admin user generate-access-token -u "$1" -t tests --scopes "$2" --raw >"$1.token"
}
token owner all
token grid write:repository,write:issue,read:organization

exec 3<&0
./gitea -c app.ini web &
server=$!
(
    read -r _ <&3 || true
    kill -9 "$server"
) &
wait "$server"
