"""Replays a project's history as one night's backlog, and verifies what git-pcc makes of it.

Run it from the folder `benches`, as a user who is not root, on Linux with bubblewrap and curl:

    python3 -m night --repository PROJECT --last COMMIT --count 50 --check 'make test' \\
        --git-pcc PATH --claude PATH --scratch NEW_FOLDER

Each upstream change becomes a task. The real Claude Code works on a scripted model server, which
makes the change with the Edit tool, and makes it again on the new main when it is asked for a
repair. After `git pcc init`, one `git pcc work --land` takes the backlog. Meanwhile a user commits
and edits in the main checkout, the upstream moves, the scheduler is killed three times, the model
has a usage limit and an outage, and the check is flaky.

The exit status is 0 only if 96% of the tasks land, the others have a true reason, the check passes
at each commit that main pointed to, main has every landed change, all of the user's work survives,
nothing is left over, and each disturbance did happen.

The project's check also runs outside any sandbox, to plan and to verify, so give it only a project
that you trust. No key is needed, and no variable but PATH is passed on.
"""
