#!/bin/sh
# Leaves something of every kind that git-pcc stores. contents.rs asserts what it leaves, for every format, so steps are only ever added.
set -eux

commit() { git add -A && git commit -qm "$1"; }
session() { folder=$(git pcc new "$1") && (cd "$folder" && echo "$1" >"$1.txt" && commit "Add $1"); }
leave() { echo "{\"hook_event_name\":\"SessionEnd\",\"session_id\":\"turn\",\"cwd\":\"$PWD\"}" | git pcc hook claude; }
is_logged() { git pcc log --json | grep -q "\"kind\": \"$1\""; }
wait_until() { until "$@"; do sleep 0.1; done; }

git pcc templates create shop --description 'The shop' --setup 'make deps' --input Makefile --env STAGE=test --allow-host npm

printf 'def price():\n    return 1\n' >shop.py
echo '*.log' >.gitignore
commit 'Add the shop'
git switch -qc side
sed -i s/1/2/ shop.py && commit 'Charge two'
git switch -q main
sed -i s/1/3/ shop.py && commit 'Charge three'
git merge side && exit 1
git pcc conflicts --apply --min-confidence 0
git commit -qm 'Merge side'

# The agent asks the model once, and leaves a stash, which a run keeps under its own refs.
cat >"$HOME/agent" <<'END'
#!/bin/sh
curl -sf -H "x-api-key: $ANTHROPIC_API_KEY" -d "{\"model\":\"claude-opus-5-6\",\"max_tokens\":1000,\"messages\":[{\"role\":\"user\",\"content\":\"$(cat)\"}]}" "$ANTHROPIC_BASE_URL/v1/messages" >/dev/null
echo aside >aside.txt && git stash -qu
echo work >work.txt
until [ -e /tmp/go ]; do sleep 0.1; done
END
chmod +x "$HOME/agent"
git config --global pcc.agent.small.command agent
git config --global pcc.agent.small.path "$HOME/agent"
git pcc sandbox --detach --agent small --name job --base side --prompt 'Do the job'
has_checkpoint() { git pcc show "refs/pcc/runs/$(ls .git/pcc/runs)/checkpoint" work.txt; }
wait_until has_checkpoint
git pcc sandbox shell job -- touch /tmp/go || true
git pcc sandbox collect job

session open
session landed
git pcc land landed --squash
git pcc cleanup

# Only the database knows of this merge, since its commit is never fetched.
session shipped
git push -q origin main
git pcc pr open shipped
git pcc pr shipped --ready
curl -sf -X PUT -H "authorization: Bearer $GH_ENTERPRISE_TOKEN" "$(git config pcc.github.api)/repos/me/shop/pulls/2/merge"
git pcc pr --refresh

git pcc compare open --check 'test -e open.txt'

git pcc subscribe open
git pcc send open 'Mind the price'
git -C ../repo.pcc/open pcc claim -x shop.py::price -m 'New prices'
git pcc claim 'docs/*.md'
(cd ../repo.pcc/open && echo draft >draft.txt && leave && wait_until is_logged turn)
git pcc undo "$(git --git-dir=.git/pcc-snapshots for-each-ref --sort=-version:refname --count=1 --format='%(refname)' 'refs/pcc/ops/*/open' | cut -d/ -f4)"
git pcc undo

printf '#!/bin/sh\n[ ! -e ../../linger ] || { touch busy.txt; exec sleep 600; }\n' >"$HOME/claude"
chmod +x "$HOME/claude"
git config pcc.agent.path "$HOME/claude"
git pcc start untouched
touch "$HOME/linger"
git pcc start busy &
wait_until test -e ../repo.pcc/busy/busy.txt
wait_until grep -rq '"worktree":"busy".*"process":{' .git/pcc/agents
git pcc stop busy
wait
git pcc remove --force busy

session removed
(cd ../repo.pcc/removed && echo staged >staged.txt && git add . && echo loose >loose.txt && echo ignored >kept.log)
git pcc remove --force removed

# A response that never comes leaves its hold in the ledger. The run that is cut off for it stays out of this repository.
# Only a run with a budget waits for its hold to be written before it asks the model.
git clone -q . ../other
git-pcc -C ../other sandbox --budget 100 --agent small --prompt never &
wait_until test -e "$HOME/asked"
kill -9 $!
wait
