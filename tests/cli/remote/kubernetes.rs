//! The `kubernetes` provider, on the real single-node cluster.

use std::fs;

use serde_json::json;

use crate::support::places::{Place, project_file};
use crate::support::{World, eventually, kubectl};

at!([kubernetes] twenty_runs_at_once_need_only_the_documented_role_and_leave_nothing);
at!([kubernetes] a_pod_is_hardened_and_its_eviction_keeps_the_checkpoint);
at!([kubernetes] a_pod_that_cannot_run_says_why_and_is_removed);

/// A new one, which admits only pods that meet Kubernetes's own strictest standard. It goes with the cluster.
fn namespace(world: &mut World) -> String {
    let name = format!("test-{}", uuid::Uuid::new_v4().simple());
    kubectl(&["create", "namespace", &name]).exits(0);
    kubectl(&["label", "namespace", &name, "pod-security.kubernetes.io/enforce=restricted"])
        .exits(0);
    eventually("it has its account", || {
        kubectl(&["-n", &name, "get", "serviceaccount", "default"]).code == 0
    });
    world.set("PCC_KUBERNETES_NAMESPACE", &name);
    name
}

fn objects(namespace: &str) -> String {
    kubectl(&["-n", namespace, "get", "pods,networkpolicies,secrets", "-o", "name"]).exits(0).stdout
}

fn set_token(place: &Place, token: &str) {
    let path = place.folder.path().join("kubeconfig");
    kubectl(&[
        "--kubeconfig",
        path.to_str().unwrap(),
        "config",
        "set-credentials",
        "tester",
        "--token",
        token,
    ])
    .exits(0);
    kubectl(&[
        "--kubeconfig",
        path.to_str().unwrap(),
        "config",
        "set-context",
        "--current",
        "--user",
        "tester",
    ])
    .exits(0);
}

fn twenty_runs_at_once_need_only_the_documented_role_and_leave_nothing(
    mut world: World,
    place: &Place,
) {
    let name = namespace(&mut world);
    set_token(place, "made-up");
    world.sh(&[], "").refuses("refused the credential (401)");
    kubectl(&["-n", &name, "create", "serviceaccount", "tester"]).exits(0);
    set_token(place, kubectl(&["-n", &name, "create", "token", "tester"]).exits(0).stdout.trim());
    world.sh(&[], "").refuses("cannot list pods").says("the Role in docs/remote.md");
    let manual = fs::read_to_string(project_file("docs/remote.md")).unwrap();
    let role = world.root.join("role.yaml");
    fs::write(&role, manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap())
        .unwrap();
    kubectl(&["-n", &name, "apply", "-f", role.to_str().unwrap()]).exits(0);
    kubectl(&[
        "-n",
        &name,
        "create",
        "rolebinding",
        "tester",
        "--role=git-pcc",
        &format!("--serviceaccount={name}:tester"),
    ])
    .exits(0);

    world.run_tasks_as_scripts();
    let meeting = crate::support::http::Server::start({
        let everyone = std::sync::Barrier::new(20);
        move |_| crate::support::http::Response::new(200, "text/plain", everyone.wait().is_leader())
    });
    // No task can end until all twenty are running.
    let tasks = String::from_iter(
        (1..=20).map(|number| format!("curl -sf {} > {number}.txt\n", meeting.url())),
    );
    world.write("../tasks.txt", tasks);
    let limits = [
        "--max-concurrent",
        "20",
        "--cpus",
        "0.25",
        "--memory",
        "128m",
        "--allow-host",
        &meeting.address(),
    ];
    let ended = world
        .pcc(&[&["sandbox", "--task-file", "../tasks.txt", "--json"], &limits[..]].concat())
        .exits(0)
        .json();
    let runs = ended["runs"].as_array().unwrap();
    assert!(
        runs.len() == 20
            && runs
                .iter()
                .all(|run| run["diffstat"]["files"] == 1 && run["provider"] == "kubernetes"),
        "{ended}"
    );
    assert_eq!(objects(&name), "");
    world.assert_nothing_at(place);
}

fn a_pod_is_hardened_and_its_eviction_keeps_the_checkpoint(mut world: World, place: &Place) {
    let name = namespace(&mut world);
    world.set("PCC_SANDBOX_CHECKPOINT_INTERVAL", "1s");
    world.set("PCC_KUBERNETES_NODE_SELECTOR", "kubernetes.io/os=linux");
    let look = "ls /var/run/secrets 2>/dev/null && exit 1; grep -q 'NoNewPrivs:.1' /proc/self/status; ! touch /var/tmp/x; pkill sleep || true; echo one > a.txt";
    world.start_paused(&["--cpus", "0.5"], look, "");
    let found = kubectl(&["-n", &name, "get", "pods,networkpolicies", "-ojson"]).json();
    let [pod, policy] = &found["items"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"],
        json!({ "cpu": "500m", "memory": "1207959552" })
    );
    assert_eq!(
        (&pod["spec"]["activeDeadlineSeconds"], &pod["spec"]["nodeSelector"]),
        (&json!(43 * 60), &json!({ "kubernetes.io/os": "linux" }))
    );
    let own = json!({ "matchLabels": { "git-pcc.run": pod["metadata"]["labels"]["git-pcc.run"] } });
    assert_eq!(policy["spec"], json!({ "podSelector": own, "policyTypes": ["Ingress", "Egress"] }));

    world.wait_for_checkpoint("a.txt");
    let (pod, order) =
        (pod["metadata"]["name"].as_str().unwrap(), world.root.join("eviction.json"));
    fs::write(&order, json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod }, "deleteOptions": { "gracePeriodSeconds": 8 } }).to_string()).unwrap();
    kubectl(&[
        "create",
        "--raw",
        &format!("/api/v1/namespaces/{name}/pods/{pod}/eviction"),
        "-f",
        order.to_str().unwrap(),
    ])
    .exits(0);
    place.bridge.cut();
    world
        .pcc(&["sandbox", "collect", "job"])
        .exits(1)
        .says("the pod was evicted")
        .says("its last checkpoint");
    assert_eq!((world.show("pcc/job:a.txt"), objects(&name)), ("one".into(), String::new()));
}

fn a_pod_that_cannot_run_says_why_and_is_removed(mut world: World, _: &Place) {
    let name = namespace(&mut world);
    world
        .sh(&["--docker-image", "localhost:1/absent:1"], "")
        .refuses("cannot pull the image localhost:1/absent:1");
    world.set("PCC_KUBERNETES_PROBE", "");
    world.sh(&[], "").refuses("does not enforce its NetworkPolicy");
    world.set("PCC_KUBERNETES_RUNTIME_CLASS", "gvisor");
    world.sh(&[], "").refuses("RuntimeClass \"gvisor\" not found");
    world.set("PCC_KUBERNETES_RUNTIME_CLASS", "");

    let waiting = world.spawn(&["sandbox", "--gpus", "1", "--", "true"]);
    eventually("it says why it waits", || {
        fs::read_to_string(world.root.join("stderr"))
            .unwrap()
            .contains("Insufficient nvidia.com/gpu")
    });
    rustix::process::kill_process(
        rustix::process::Pid::from_child(&waiting),
        rustix::process::Signal::INT,
    )
    .unwrap();
    world.wait(waiting).exits(2).says("interrupted");
    world.set("PCC_REMOTE_START_TIMEOUT", "5s");
    world
        .sh(&["--memory", "900g"], "")
        .refuses("did not start within 5")
        .says("the pod is pending")
        .says("Insufficient memory");
    world.assert_untouched();
    assert_eq!((objects(&name), world.tickets()), (String::new(), vec![]));
}
