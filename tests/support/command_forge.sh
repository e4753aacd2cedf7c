#!/bin/sh
# A forge for `land.forge = "command"`. Its state is files in the folder $1, most of them JSON that
# the test wrote, and its branches are those of the bare repository $2.
set -eu

cd "$1"
export GIT_DIR="$2"
read -r request
printf '%s\n' "$request" >>requests
if cat answer 2>/dev/null; then
    exit
fi

# A field whose text needs no escapes. Quotes in other fields have a backslash, so cannot match.
text() {
    rest=${request#*\""$1"\":\"}
    printf %s "${rest%%\"*}"
}

# The inside of the list that ends the request.
list() {
    rest=${request#*\""$1"\":\[}
    printf %s "${rest%\]\}}"
}

number() {
    rest=${request#*\"number\":}
    printf %s "${rest%%[,\}]*}"
}

# Notes in the folder $1 whether the request asks for a draft.
note_draft() {
    case $request in
    *\"draft\":true*) : >"$1/draft" ;;
    *) rm -f "$1/draft" ;;
    esac
}

or_empty() {
    cat "$1" 2>/dev/null || echo '[]'
}

# Prints the pull requests with these numbers.
show() {
    comma=
    printf '{"prs":['
    for n; do
        [ -e "$n/opened" ] || continue
        read -r branch base <"$n/opened"
        if [ -e "$n/ended" ]; then
            read -r state head <"$n/ended"
        else
            state=open head=$(git rev-parse "refs/heads/$branch")
        fi
        mergeable=clean
        git merge-tree --write-tree "refs/heads/$base" "$head" >/dev/null 2>&1 || mergeable=conflict
        printf '%s{"number":%s,"url":"https://forge.invalid/%s","state":"%s",' "$comma" "$n" "$n" "$state"
        printf '"head":"%s","base":"%s","mergeable":"%s",' "$head" "$base" "$mergeable"
        printf '"labels":[%s],"checks":%s,' "$(cat "$n/labels")" "$(or_empty "checks-$head")"
        printf '"comments":[%s],' "$(paste -s -d , "$n/comments")"
        printf '"reviews":%s,"threads":%s}' "$(or_empty "$n/reviews")" "$(or_empty "$n/threads")"
        comma=,
    done
    echo ']}'
}

# With the file "released", it knows only the operations of the first release.
case $(text op) in
check | find | open | label | report) ;;
*) [ ! -e released ] || exit 1 ;;
esac

case $(text op) in
base)
    head=$(git rev-parse "refs/heads/$(text branch)")
    echo "{\"required\":$(or_empty required),\"checks\":$(or_empty "checks-$head")}"
    ;;
check)
    echo '{"repository":"forge.invalid"}'
    ;;
find)
    wanted=$(text branch)
    set --
    for file in */opened; do
        if [ -e "$file" ] && read -r branch _ <"$file" && [ "$branch" = "$wanted" ]; then
            set -- "$@" "${file%/*}"
        fi
    done
    show "$@"
    ;;
open)
    n=1
    until mkdir "$n" 2>/dev/null; do
        [ -d "$n" ]
        n=$((n + 1))
    done
    list labels >"$n/labels"
    printf %s "$request" >"$n/body"
    : >"$n/comments"
    note_draft "$n"
    echo "$(text branch) $(text base)" >"$n/opening"
    mv "$n/opening" "$n/opened"
    echo "{\"number\":$n,\"url\":\"https://forge.invalid/$n\"}"
    ;;
label)
    file=$(number)/labels
    [ ! -s "$file" ] || printf , >>"$file"
    list labels >>"$file"
    echo '{}'
    ;;
stacks)
    [ -e no-stacks ] || echo '{"stacks":true}'
    ;;
retarget)
    n=$(number)
    read -r branch _ <"$n/opened"
    echo "$branch $(text base)" >"$n/opening"
    mv "$n/opening" "$n/opened"
    note_draft "$n"
    echo '{}'
    ;;
comment | reply)
    printf '{"id":"own-%s","author":"grid","can_write":true,%s\n' $$ "${request#?}" >>"$(number)/comments"
    # The file "afterwards" can end grid before it has learnt of the comment.
    [ ! -e afterwards ] || sh afterwards
    echo '{}'
    ;;
body)
    cat "$(number)/body"
    ;;
edit)
    printf %s "$request" >"$(number)/body.new"
    mv "$(number)/body.new" "$(number)/body"
    echo '{}'
    ;;
rerun | reviewer)
    echo '{}'
    ;;
close)
    n=$(number)
    read -r branch _ <"$n/opened"
    echo "closed $(git rev-parse "refs/heads/$branch")" >"$n/ending"
    mv "$n/ending" "$n/ended"
    echo '{}'
    ;;
report)
    numbers=$(list numbers)
    IFS=', '
    # shellcheck disable=SC2086 # One word for each number.
    show $numbers
    ;;
esac
