# Runs the hook that git would run without git-pcc.
pcc_dir=$(git config --path --get-all core.hooksPath | {
    last=
    while IFS= read -r dir; do
        case $dir in */pcc/hooks) ;; *) last=$dir ;; esac
    done
    printf %s "$last"
})
[ -n "$pcc_dir" ] || pcc_dir=$(git rev-parse --git-common-dir)/hooks
if [ -x "$pcc_dir/@HOOK@" ]; then exec "$pcc_dir/@HOOK@" "$@"; fi
