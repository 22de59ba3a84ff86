#!/bin/sh
# Applies a supplier's price feed to a history table, and reports the changes in work/changes.txt.
#
#   ./nightly.sh feeds/monday.txt work/db    on the database in that directory
#   ./nightly.sh feeds/monday.txt            on the server in logon.txt, with ROWHASH_PASSWORD set
#
# Exit status: 0 applied; 4 applied, but some records are in the error tables; 8 a request failed;
# 12 the feed could not be loaded; 20 the feed was refused. Only 0 and 4 change the history.

feed=${1:?usage: nightly.sh FEED [DIR]}
shift
rowhash=${ROWHASH:-rowhash}

mkdir -p work && cp "$feed" work/prices.txt || exit 12

step() {
    program=$1 script=$2
    shift 2
    "$rowhash" "$program" "$@" < "$script" > "work/$script.log"
    status=$?
    echo "$script: status $status"
    [ "$status" -eq 0 ] || exit "$status"
}

step bteq setup.bteq "$@"
step fastload stage.fastload "$@"
step bteq apply.bteq "$@"
