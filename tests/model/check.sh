#!/bin/sh
# Usage: check.sh SPIN MODEL CC...
# Searches every state of the model, then checks that the search finds each deliberate flaw.
set -eu
spin=$1
model=$(realpath "$2")
shift 2
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

"$spin" -a "$model"
# Partial order reduction is unsound with `provided` clauses.
"$@" -O1 -w -DSAFETY -DNOREDUCE -o pan pan.c

# -E ignores end states, since a killed writer may stop anywhere. The model itself asserts that the
# others finish.
search() {
	FLAW=$1 ./pan -E -n -w22 >report
}

fail() {
	cat report
	echo "$1"
	exit 1
}

search 0
grep -q 'errors: 0' report || fail "the protocol has an error"
if grep -Eqi 'search not completed|depth too small' report; then
	fail "the search was cut short"
fi
grep 'states, stored' report

sed -n '/^#define SOUND/,/^byte flaw/s/^#define \(.* [1-9]\)/\1/p' "$model" >flaws
[ -s flaws ] || fail "the model lists no flaws"
while read -r name number; do
	search "$number"
	grep -q '^pan:.*assertion violated' report || fail "the model missed $name"
	echo "caught $name"
done <flaws
