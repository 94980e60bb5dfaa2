#!/usr/bin/env bash
usage="usage: $0 CONFIG CHECKPOINT PROCESSES [OPTION...]"
exec bash "$(dirname "$0")/dist_run.sh" "${3:?$usage}" test "$1" "$2" "${@:4}"
