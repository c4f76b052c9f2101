if status is-interactive; and command -q git-pcc
    function claude
        git-pcc start -- $argv
    end
    function pcd
        set -q argv[1]; or set argv main
        set -l folder (git-pcc path $argv[1]); and cd $folder
    end
    git-pcc completions fish | source
end
