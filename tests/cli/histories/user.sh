# What the user and a teammate do with plain git. Each step of a history is a line of shell that calls these functions.
# shellcheck shell=sh

# Makes ~/repo, its remote ~/origin.git, and the teammate's clone ~/teammate.
set_up() {
    git config --global user.name 'Test User'
    git config --global user.email user@example.com
    git config --global core.fsync none
    git config --global gc.auto 0
    git config --global maintenance.auto false
    git config --global receive.autogc false
    git init -q --template= -b main ~/repo
    cd ~/repo || return
    # Lines that are added to the same slot conflict, and lines in different slots do not.
    for slot in 0 1 2 3 4 5 6 7; do printf 'slot %s\na%s\nb%s\nc%s\n' $slot $slot $slot $slot; done >slots.txt
    # The blocks differ only in their headings, which lie outside the context of a patch to the middle of one.
    for block in 0 1 2 3 4 5 6 7; do printf 'block %s\na\nb\nc\nd\ne\nf\n' $block; done >blocks.txt
    echo 'No commit changes this file.' >notes.txt
    echo '*.ignored' >.gitignore
    git add .
    git commit -qm Start
    git tag v1
    git branch release
    git clone -q --template= --bare . ~/origin.git
    git remote add origin ~/origin.git
    git fetch -q
    git remote set-head origin main
    git branch -qu origin/main
    git clone -q --template= ~/origin.git ~/teammate
    git -C ~/teammate config user.email teammate@example.com
}

# Usage: rewrite FILE AWK_PROGRAM
rewrite() {
    text=$(awk "$2" "$1")
    printf '%s\n' "$text" >"$1"
}

# Usage: add_to_slot NUMBER LINE
add_to_slot() {
    rewrite slots.txt "{ print } /^slot $1\$/ { print \"$2\" }"
}

# Usage: enable_block NUMBER
# The patch has the same patch ID in every block.
enable_block() {
    rewrite blocks.txt "{ print } /^block $1\$/ { middle = NR + 3 } NR == middle { print \"enabled\" }"
}

# Usage: delete_line LINE
# It deletes the line from the tracked file that has it, and stages that file.
delete_line() {
    file=$(git grep -l "^$1\$")
    rewrite "$file" "!/^$1\$/"
    git add "$file"
}

# Usage: commit FILE SUBJECT [OPTION...]
commit() {
    git add "$1"
    shift
    git commit -qm "$@"
}

# Merges main without committing. Each conflict is resolved by keeping the lines of both sides, once each.
merge_main_by_hand() {
    git merge -q --no-commit --no-ff main || git rev-parse -q --verify MERGE_HEAD
    for file in $(git diff --name-only --diff-filter=U); do
        # shellcheck disable=SC2016 # The $0 is awk's.
        rewrite "$file" '!/^(<<<<<<<|=======|>>>>>>>)/ && !(/^mark-/ && seen[$0]++)'
        git add "$file"
    done
}

# Usage: teammate_pushes LINE
teammate_pushes() {
    cd ~/teammate || return
    git pull -q --ff-only ../origin.git main
    echo "$1" >>teammate.txt
    commit teammate.txt "teammate: $1"
    git push -q ../origin.git main
}

# Usage: while_saving FILE PREFIX COMMAND...
# A replay calls this in place of the test's editor, which is a thread.
while_saving() {
    (
        number=0
        while echo "$2-$number" >>"$1"; do
            number=$((number + 1))
            sleep 0.003
        done
    ) &
    shift 2
    cd ~/repo && "$@"
    kill $!
}
