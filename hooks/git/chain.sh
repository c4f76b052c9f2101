# The hook that was here keeps its name, in the next folder.
pcc_earlier=$(git rev-parse --git-common-dir)/hooks.pcc/@HOOK@
if [ -x "$pcc_earlier" ]; then exec "$pcc_earlier" "$@"; fi
