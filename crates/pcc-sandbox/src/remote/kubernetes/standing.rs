//! Reads from a pod's status whether it runs, and if not, why.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;

use crate::remote::backend::SandboxState;

const PULL_FAILURES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const START_FAILURES: [&str; 4] =
    ["CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError"];

fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status
        .as_ref()?
        .container_statuses
        .as_ref()?
        .iter()
        .find(|it| it.name == super::objects::CONTAINER)
}

fn text(field: &Option<String>) -> String {
    excerpt(field.as_deref().unwrap_or_default(), 400)
}

pub fn ran_out_of_memory(pod: &Pod) -> bool {
    let states = container(pod).into_iter().flat_map(|it| [&it.state, &it.last_state]).flatten();
    states.filter_map(|state| state.terminated.as_ref()).any(|end| text(&end.reason) == "OOMKilled")
}

/// A container that cannot start is an error and not the pod's end, since the pod may still hold a run's files.
pub fn of(pod: &Pod) -> Result<SandboxState> {
    let dead =
        |cause: String, hint: &str| Ok(SandboxState::Dead(Error::environment(cause).hint(hint)));
    let stuck = |cause: String, hint: &str| Err(Error::environment(cause).hint(hint));
    let status = pod.status.clone().unwrap_or_default();
    let condition = |kind: &str, value: &str| {
        status.conditions.iter().flatten().find(|it| it.type_ == kind && it.status == value)
    };
    let phase = text(&status.phase);
    let reason = text(&status.reason);
    let eviction = condition("DisruptionTarget", "True").map(|it| text(&it.message));
    if let Some(said) = (reason == "Evicted").then(|| text(&status.message)).or(eviction) {
        let hint = "if it ran short of disk or memory, raise pcc.kubernetes.disk or --memory";
        return dead(format!("the pod was evicted: {said}"), hint);
    } else if pod.metadata.deletion_timestamp.is_some() {
        return dead(
            "the pod was deleted, and its files have vanished with it".to_owned(),
            "see the cluster's events",
        );
    } else if phase == "Succeeded" || reason == "DeadlineExceeded" {
        return dead(
            "the pod has reached its deadline".to_owned(),
            "raise or unset pcc.remote.keep",
        );
    } else if phase == "Failed" {
        return dead(
            format!("the pod failed: {reason} {}", text(&status.message)),
            "see the cluster's events",
        );
    }
    let state = container(pod).and_then(|it| it.state.clone()).unwrap_or_default();
    let earlier = container(pod).and_then(|it| it.last_state.clone()?.terminated);
    let waiting = state.waiting.map(|it| (text(&it.reason), text(&it.message)));
    let ends =
        state.terminated.into_iter().chain(earlier).map(|it| (text(&it.reason), text(&it.message)));
    for (reason, said) in waiting.into_iter().chain(ends).filter(|_| state.running.is_none()) {
        if PULL_FAILURES.contains(&&*reason) {
            let image = container(pod).map(|it| it.image.as_str()).unwrap_or_default();
            return stuck(
                format!("the cluster cannot pull the image {image}: {said}"),
                "check pcc.kubernetes.image, and for a private registry pcc.kubernetes.pullSecret",
            );
        } else if START_FAILURES.contains(&&*reason) {
            return stuck(
                format!("the pod's container does not start: {said}"),
                "use an image that has sh, coreutils and git",
            );
        }
    }
    Ok(match condition("PodScheduled", "False") {
        _ if state.running.is_some() => SandboxState::Running,
        unplaced => SandboxState::Starting(
            unplaced.map(|it| format!("the pod is pending: {}", text(&it.message))),
        ),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_container_that_the_kernel_killed_is_waited_for_and_an_evicted_pod_is_not() {
        let pod = |status| {
            serde_json::from_value::<Pod>(json!({ "metadata": {}, "status": status })).unwrap()
        };
        let killed = pod(json!({ "phase": "Running", "containerStatuses": [{
            "name": "sandbox", "image": "i", "imageID": "", "ready": false, "restartCount": 1,
            "state": { "waiting": { "reason": "CrashLoopBackOff" } },
            "lastState": { "terminated": { "reason": "OOMKilled", "exitCode": 137 } },
        }] }));
        assert!(
            matches!(of(&killed), Ok(SandboxState::Starting(None))) && ran_out_of_memory(&killed)
        );
        let evicted =
            pod(json!({ "phase": "Failed", "reason": "Evicted", "message": "low on disk" }));
        assert!(
            matches!(of(&evicted), Ok(SandboxState::Dead(cause)) if cause.message == "the pod was evicted: low on disk")
        );
    }

    #[test]
    fn a_pod_whose_image_cannot_be_pulled_again_is_not_given_up() {
        let pod = json!({ "metadata": {}, "status": { "phase": "Running", "containerStatuses": [{
            "name": "sandbox", "image": "i", "imageID": "", "ready": false, "restartCount": 1,
            "state": { "waiting": { "reason": "ImagePullBackOff" } },
        }] } });
        let standing = of(&serde_json::from_value(pod).unwrap());
        assert!(standing.is_err_and(|error| error.message.contains("cannot pull the image")));
    }
}
