# Completes `git pcc`, `git-pcc` and `pcd`.
function __pcc_offer
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l at (contains --index -- pcc $words; or echo 1)
    set -e words[1..$at]
    set -l current (commandline --current-token)
    git-pcc complete-words -- $argv $words "$current" 2>/dev/null
end

complete -c git-pcc -f -a '(__pcc_offer)'
complete -c git -n '__fish_seen_subcommand_from pcc' -f -a '(__pcc_offer)'
complete -c pcd -f -a '(__pcc_offer path)'
