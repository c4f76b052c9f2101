//! Reads from a pod's status whether it runs, and if not, why.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, PodCondition};
use pcc_core::error::{Error, Result};
use pcc_core::terminal::excerpt;

use crate::backend::SandboxState;
use crate::provider::ServiceState;

const PULL_FAILURES: [&str; 4] =
    ["ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const START_FAILURES: [&str; 4] =
    ["CreateContainerConfigError", "CreateContainerError", "RunContainerError", "StartError"];

fn container<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    let containers = pod.status.as_ref()?.container_statuses.as_ref()?;
    containers.iter().find(|container| container.name == name)
}

fn sandbox_container(pod: &Pod) -> Option<&ContainerStatus> {
    container(pod, super::objects::CONTAINER)
}

/// Returns the state of a service's container. One that has ended has failed, although the cluster starts it again.
pub fn read_service(pod: &Pod, service: &str) -> ServiceState {
    let Some(container) = container(pod, &super::objects::service_container(service)) else {
        return ServiceState::default();
    };
    let mut states = [&container.state, &container.last_state].into_iter().flatten();
    match states.find_map(|state| state.terminated.as_ref()) {
        Some(end) => ServiceState {
            failure: Some(format!("it ended with status {}", end.exit_code)),
            log: end.message.clone().unwrap_or_default(),
        },
        None => ServiceState {
            failure: check_container_can_start(container).err().map(|error| error.message),
            log: String::new(),
        },
    }
}

/// Returns the pod's condition of this type, if it has this status.
fn condition<'a>(pod: &'a Pod, kind: &str, status: &str) -> Option<&'a PodCondition> {
    let conditions = pod.status.as_ref()?.conditions.as_ref()?;
    conditions.iter().find(|condition| condition.type_ == kind && condition.status == status)
}

/// Returns an optional field as a short text that is safe to print.
fn text(field: &Option<String>) -> String {
    excerpt(field.as_deref().unwrap_or_default(), 400)
}

pub fn ran_out_of_memory(pod: &Pod) -> bool {
    let Some(container) = sandbox_container(pod) else { return false };
    let states = [&container.state, &container.last_state].into_iter().flatten();
    states.filter_map(|state| state.terminated.as_ref()).any(|end| text(&end.reason) == "OOMKilled")
}

/// Returns the state of the sandbox in a pod.
///
/// A container that cannot start is an error and not the pod's end, since the pod may still hold a run's files.
pub fn read(pod: &Pod) -> Result<SandboxState> {
    if let Some(cause) = why_pod_ended(pod) {
        return Ok(SandboxState::Dead(cause));
    }
    if let Some(container) = sandbox_container(pod) {
        if container.state.as_ref().is_some_and(|state| state.running.is_some()) {
            return Ok(SandboxState::Running);
        }
        check_container_can_start(container)?;
    }
    let unscheduled = condition(pod, "PodScheduled", "False");
    let reason =
        unscheduled.map(|condition| format!("the pod is pending: {}", text(&condition.message)));
    Ok(SandboxState::Starting(reason))
}

fn why_pod_ended(pod: &Pod) -> Option<Error> {
    let status = pod.status.clone().unwrap_or_default();
    let phase = text(&status.phase);
    let reason = text(&status.reason);
    let eviction_message = if reason == "Evicted" {
        Some(text(&status.message))
    } else {
        condition(pod, "DisruptionTarget", "True").map(|condition| text(&condition.message))
    };

    let error = if let Some(message) = eviction_message {
        Error::environment(format!("the pod was evicted: {message}"))
            .hint("if it ran short of disk or memory, raise pcc.kubernetes.disk or --memory")
    } else if pod.metadata.deletion_timestamp.is_some() {
        Error::environment("the pod was deleted, and its files have vanished with it")
            .hint("see the cluster's events")
    } else if phase == "Succeeded" || reason == "DeadlineExceeded" {
        Error::environment("the pod has reached its deadline")
            .hint("raise or unset pcc.remote.keep")
    } else if phase == "Failed" {
        Error::environment(format!("the pod failed: {reason} {}", text(&status.message)))
            .hint("see the cluster's events")
    } else {
        return None;
    };
    Some(error)
}

/// Looks through why a container is waiting, and why it last ended, for a cause that waiting will not cure.
fn check_container_can_start(container: &ContainerStatus) -> Result<()> {
    let state = container.state.clone().unwrap_or_default();
    let last_state = container.last_state.clone().unwrap_or_default();
    let waiting = state.waiting.map(|waiting| (waiting.reason, waiting.message));
    let ends = [state.terminated, last_state.terminated]
        .into_iter()
        .flatten()
        .map(|end| (end.reason, end.message));

    for (reason, message) in waiting.into_iter().chain(ends) {
        let reason = text(&reason);
        let message = text(&message);
        if PULL_FAILURES.contains(&reason.as_str()) {
            let image = &container.image;
            return Err(Error::environment(format!(
                "the cluster cannot pull the image {image}: {message}"
            ))
            .hint(
                "check pcc.kubernetes.image, and for a private registry pcc.kubernetes.pullSecret",
            ));
        }
        if START_FAILURES.contains(&reason.as_str()) {
            return Err(Error::environment(format!(
                "the pod's container does not start: {message}"
            ))
            .hint("use an image that has sh, coreutils and git"));
        }
    }
    Ok(())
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
            matches!(read(&killed), Ok(SandboxState::Starting(None))) && ran_out_of_memory(&killed)
        );
        let evicted =
            pod(json!({ "phase": "Failed", "reason": "Evicted", "message": "low on disk" }));
        assert!(
            matches!(read(&evicted), Ok(SandboxState::Dead(cause)) if cause.message == "the pod was evicted: low on disk")
        );
    }

    #[test]
    fn a_pod_whose_image_cannot_be_pulled_again_is_not_given_up() {
        let pod = json!({ "metadata": {}, "status": { "phase": "Running", "containerStatuses": [{
            "name": "sandbox", "image": "i", "imageID": "", "ready": false, "restartCount": 1,
            "state": { "waiting": { "reason": "ImagePullBackOff" } },
        }] } });
        let state = read(&serde_json::from_value(pod).unwrap());
        assert!(state.is_err_and(|error| error.message.contains("cannot pull the image")));
    }
}
