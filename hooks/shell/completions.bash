# Completes `git pcc`, `git-pcc` and `pcd`.
__pcc_offer() {
    local word
    COMPREPLY=()
    while IFS= read -r word; do
        COMPREPLY+=("$word$pcc_space")
    done < <(git-pcc complete-words -- "$@" 2>/dev/null)
}

# Git's own completion calls this, and adds no space itself.
_git_pcc() {
    local at=1 pcc_space=' '
    while [ "$at" -lt "$COMP_CWORD" ] && [ "${COMP_WORDS[at]}" != pcc ]; do at=$((at + 1)); done
    __pcc_offer "${COMP_WORDS[@]:at+1:COMP_CWORD-at}"
}

__pcc_program() {
    local pcc_space=
    __pcc_offer "${COMP_WORDS[@]:1:COMP_CWORD}"
}

__pcc_session() {
    local pcc_space=
    __pcc_offer path "${COMP_WORDS[COMP_CWORD]}"
}

complete -o default -F __pcc_program git-pcc
complete -F __pcc_session pcd
