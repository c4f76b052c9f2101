# Git waits only for a commit that ends a merge, which pre-commit has marked.
if command -v git-pcc >/dev/null 2>&1; then
    if [ -z "${GIT_INDEX_FILE-}" ] || [ -e "${GIT_INDEX_FILE%/*}/pcc-merging" ]; then
        git-pcc hook @HOOK@ </dev/null || :
    else
        (git-pcc hook @HOOK@ </dev/null >/dev/null 2>&1 &)
    fi
fi
