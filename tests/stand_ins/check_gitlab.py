"""Uses the stand-in for GitLab through python-gitlab's own objects.

tests/cli/forges/peers.rs fills the stand-in, and passes its address.
"""

import os
import sys

import gitlab


def expect(found, wanted):
    assert found == wanted, f"{found!r} is not {wanted!r}"


server = gitlab.Gitlab(sys.argv[1], private_token=os.environ["GITLAB_TOKEN"])
project = server.projects.get("acme/web/shop")

issues = project.issues.list(labels=["bug"], state="opened", sort="asc", get_all=True)
expect([issue.title for issue in issues], ["A", "B", "C"])
expect(project.issues.get(2).description, "It is broken")

second = project.mergerequests.create(
    {"source_branch": "second", "target_branch": "main", "title": "Draft: Second"}
)
expect(second.draft, True)
second.title = "Renamed"
second.save()
server.projects.get("forker/shop").mergerequests.create(
    {
        "source_branch": "third",
        "target_branch": "main",
        "target_project_id": project.id,
        "title": "Draft: Third",
    }
)
requests = project.mergerequests.list(state="opened", iterator=True)
expect([request.source_branch for request in requests], ["third", "second", "pcc/one"])

request = project.mergerequests.get(1)
expect(request.has_conflicts, False)
pipeline = project.pipelines.get(request.head_pipeline["id"])
expect((pipeline.status, pipeline.sha), ("failed", request.sha))
expect(pipeline.bridges.list(get_all=True), [])
jobs = {job.name: job for job in pipeline.jobs.list(get_all=True)}
expect(sorted(jobs), ["docs", "lint", "test"])
assert b"expected 2, got 3" in project.jobs.get(jobs["test"].id).trace()

threads = request.discussions.list(get_all=True)
notes = [note for thread in threads for note in thread.attributes["notes"]]
expect([note["body"] for note in notes], ["Hello"] * 3 + ["Rename this", "Add a test"])
expect((notes[3]["position"]["new_line"], notes[3]["resolved"]), (2, True))

writer, reader, stranger = (note["author"]["id"] for note in notes[:3])
expect(server.users.get(writer).bot, False)
expect(project.members_all.get(writer).access_level, gitlab.const.AccessLevel.DEVELOPER)
expect(project.members_all.get(reader).access_level, gitlab.const.AccessLevel.REPORTER)
try:
    project.members_all.get(stranger)
except gitlab.GitlabGetError as error:
    expect(error.response_code, 404)
else:
    raise AssertionError("a stranger is a member")
