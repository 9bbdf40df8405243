# What the scripts beside this one share. They source it from the repository's root.

# Every package builds into this directory, so that a dependency with the same features is built once.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}
# Debian puts nats-server there.
PATH=$PATH:/usr/sbin

# The exit status of a check that could not run.
SKIPPED=77

# Runs a command under a heading, and prints its time.
step() {
    local TIMEFORMAT="== %0R s (CPU: %0U s user, %0S s system): ${*//%/%%}" status=0
    printf '\n== %s\n' "$*"
    time "$@" || status=$?
    ((status == 0 || status == SKIPPED)) || echo "== FAILED with status $status: $*"
    return $status
}

# need PROGRAM [PACKAGE...] installs Debian's packages, by default the one of that name, if the program is missing.
need() {
    command -v "$1" >/dev/null && return
    (($# == 1)) || shift
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [[ $EUID == 0 ]] || apt=(sudo "${apt[@]}")
    step "${apt[@]}" update
    step "${apt[@]}" install --no-install-recommends "$@"
}

# Copies the tables of a manifest whose names match a regular expression.
tables() {
    pattern="^\[($1)\]$" awk '/^\[/ { keep = $0 ~ ENVIRON["pattern"] } keep'
}

# Runs the examples of the package in the current directory.
run_examples() {
    local example name
    cargo build --all-features --examples || return
    for example in examples/*; do
        name=$(basename "$example" .rs)
        # `service` runs until it is stopped; its test starts and stops it.
        if [[ $name != service && ( $example == *.rs || -f $example/main.rs ) ]]; then
            printf '\n-- %s\n' "$name"
            timeout 120 "$CARGO_TARGET_DIR/debug/examples/$name" || return
        fi
    done
}
