#!/usr/bin/env bash
usage="usage: $0 CONFIG PROCESSES [OPTION...]"
exec bash "$(dirname "$0")/dist_run.sh" "${2:?$usage}" train "$1" "${@:3}"
