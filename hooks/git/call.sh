# Only a deliberate refusal stops git: a missing or broken git-pcc does not.
if command -v git-pcc >/dev/null 2>&1; then
    [ "$(git-pcc hook @HOOK@ "$@" </dev/null)" != refuse ] || exit 1
fi
