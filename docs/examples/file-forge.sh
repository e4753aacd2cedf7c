#!/bin/sh
# A forge that keeps one line for each pull request in a file, `BRANCH BASE STATE`. A person changes the state.
set -eu
read -r request
pulls=$(git rev-parse --git-common-dir)/pulls
touch "$pulls"

field() { printf '%s\n' "$request" | sed -n "s/.*\"$1\":\"\([^\"]*\)\".*/\1/p"; }

# Prints those from one branch, or all. grid passes over numbers that it did not ask for.
list() {
    n=0 comma=
    printf '{"prs": ['
    while read -r branch base state; do
        n=$((n + 1))
        [ "${1:-$branch}" = "$branch" ] || continue
        head=$(git ls-remote origin "refs/heads/$branch" </dev/null | cut -f1)
        printf '%s{"number": %s, "state": "%s", "head": "%s", "base": "%s"}' "$comma" "$n" "$state" "$head" "$base"
        comma=,
    done <"$pulls"
    echo ']}'
}

case $(field op) in
check) echo '{"repository": "a file of pull requests"}' ;;
find) list "$(field branch)" ;;
report) list ;;
label) echo '{}' ;;
open)
    line="$(field branch) $(field base) open"
    echo "$line" >>"$pulls"
    echo "{\"number\": $(grep -nxF "$line" "$pulls" | tail -n 1 | cut -d: -f1)}"
    ;;
*) echo '{"error": {"message": "unknown op"}}' ;;
esac
