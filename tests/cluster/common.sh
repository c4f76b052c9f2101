# What the parts of scripts/cluster share. Paths are relative to the checkout, where each part starts.
# shellcheck shell=bash disable=SC2034
tools=target/test-tools/kubernetes
state=target/test-tools/cluster
PATH=$PATH:/usr/sbin:/sbin

# These exist only in the cluster's network namespace. With no kube-proxy, the API server itself listens at the
# address of the `kubernetes` Service.
api_address=10.0.0.1
service_range=10.0.0.0/24
node_address=10.1.0.1
exposed_range=10.64.0.0/10

# By default socat cuts a connection half a second after one direction closes.
relay=(socat -t 86400 -b 65536)
listening=fork,backlog=1024

as_root=(env)
[ "$(id -u)" = 0 ] || as_root=(sudo)

fail() { echo "scripts/cluster: $*" >&2 && exit 2; }

# Tries a command until it succeeds, for at most $1 seconds.
within() {
    local deadline=$((SECONDS + $1))
    until "${@:2}"; do
        [ "$SECONDS" -lt "$deadline" ] || return 1
        sleep 0.2
    done
}

# Pids are reused, but not within one clock tick of one boot. A zombie has no identity.
identity() {
    local stat fields
    { stat=$(<"/proc/$1/stat"); } 2>/dev/null || return 1
    read -ra fields <<<"${stat##*) }"
    [ "${fields[0]}" != Z ] && echo "$1 ${fields[19]} $(</proc/sys/kernel/random/boot_id)"
}

# Prints the pid of the cluster's first process, and fails if that is gone.
cluster_pid() {
    local record
    record=$(cat "$state/pid" 2>/dev/null) && [ -n "$record" ] || return 1
    [ "$(identity "${record%% *}")" = "$record" ] && echo "${record%% *}"
}
