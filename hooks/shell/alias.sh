if command -v git-pcc >/dev/null 2>&1; then
    alias claude='git-pcc start --'
    pcd() { set -- "$(git-pcc path "${1:-main}")" && [ -n "$1" ] && cd "$1" || return; }
    eval "$(git-pcc completions @SHELL@)"
fi
