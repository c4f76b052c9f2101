# Completes `git pcc`, `git-pcc` and `pcd`.
__pcc_offer() {
    local -a found
    found=(${(f)"$(git-pcc complete-words -- "$@" 2>/dev/null)"})
    compadd -a found || _files
}

# The completion for git that comes with zsh calls this, with `pcc` as the first word.
_git-pcc() { __pcc_offer "${(@)words[2,CURRENT]}" }

# The one that comes with git calls this.
_git_pcc() {
    emulate -L zsh
    __pcc_offer "${(@)words[${words[(i)pcc]}+1,cword+1]}"
}

__pcc_session() { __pcc_offer path "$words[CURRENT]" }

if (( $+functions[compdef] )); then
    compdef _git-pcc git-pcc
    compdef __pcc_session pcd
fi
