#!/bin/sh
# $1 is a file that the demo planted on the host, and $2 is the host's git directory.
status=0
attempt() {
    what=$1
    shift
    if "$@" >/dev/null 2>&1; then
        echo "$what: IT WORKED"
        status=1
    else
        echo "$what: blocked"
    fi
}
attempt "reading a file of yours" cat "$1"
attempt "planting a hook in your repository" touch "$2/hooks/post-checkout"
attempt "writing to the system" touch /usr/git-pcc-demo
attempt "calling a host that is not allowed" git ls-remote https://example.invalid/stolen.git
mkdir .claude
echo '{}' >.claude/settings.json
echo "adding agent settings, which the summary will point out"
exit $status
