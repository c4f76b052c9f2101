//! Tests the `kubernetes` provider, on the real single-node cluster.

use std::fs;

use serde_json::json;

use crate::backlog;
use crate::support::needs::project_file;
use crate::support::places::ProviderService;
use crate::support::{World, eventually, kubectl, rows};

on_remote_providers!([kubernetes] twenty_runs_at_once_need_only_the_documented_role_and_leave_nothing);
on_remote_providers!([kubernetes] twenty_tasks_are_run_checked_and_landed_through_the_cluster);
on_remote_providers!([kubernetes] a_pod_is_hardened_and_its_eviction_keeps_the_checkpoint);
on_remote_providers!([kubernetes] a_pod_that_cannot_run_says_why_and_is_removed);
on_remote_providers!([kubernetes] work_on_a_claim_outlasts_its_pod_and_needs_only_the_documented_role);
on_remote_providers!([kubernetes] without_a_claim_the_run_says_so_and_its_pod_has_no_deadline);
on_remote_providers!([kubernetes] a_pod_asks_for_its_disk_where_the_cluster_would_choose_less);

/// Creates a namespace that admits only pods that meet Kubernetes's strictest security standard. It
/// is deleted with the cluster.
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
    kubectl(&["-n", namespace, "get", "pods,networkpolicies,secrets,pvc", "-o", "name"])
        .exits(0)
        .stdout
}

fn set_token(service: &ProviderService, token: &str) {
    let path = service.folder.path().join("kubeconfig");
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

fn apply(world: &World, namespace: &str, objects: &str) {
    let file = world.root.join("objects.yaml");
    fs::write(&file, objects).unwrap();
    kubectl(&["-n", namespace, "apply", "-f", file.to_str().unwrap()]).exits(0);
}

fn use_a_new_account(service: &ProviderService, namespace: &str) {
    kubectl(&["-n", namespace, "create", "serviceaccount", "tester"]).exits(0);
    let token = kubectl(&["-n", namespace, "create", "token", "tester"]).exits(0).stdout;
    set_token(service, token.trim());
}

fn documented_role() -> String {
    let manual = fs::read_to_string(project_file("docs/providers.md")).unwrap();
    manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

fn grant(world: &World, namespace: &str, role: &str) {
    apply(world, namespace, role);
    let account = format!("--serviceaccount={namespace}:tester");
    kubectl(&["-n", namespace, "create", "rolebinding", "tester", "--role=git-pcc", &account])
        .exits(0);
}

fn twenty_runs_at_once_need_only_the_documented_role_and_leave_nothing(
    mut world: World,
    service: &ProviderService,
) {
    let name = namespace(&mut world);
    set_token(service, "made-up");
    world.sh(&[], "").refuses("refused the credential (401)");
    use_a_new_account(service, &name);
    world.sh(&[], "").refuses("cannot list pods").says("the Role in docs/providers.md");
    grant(&world, &name, &documented_role());

    world.run_tasks_as_scripts();
    let meeting = crate::support::http::Server::start({
        let everyone = std::sync::Barrier::new(20);
        move |_| crate::support::http::Response::new(200, "text/plain", everyone.wait().is_leader())
    });
    // No task can end until all twenty are running.
    let tasks: String =
        (1..=20).map(|number| format!("curl -sf {} > {number}.txt\n", meeting.url())).collect();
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
    world.assert_no_leftovers(service);
}

fn a_pod_is_hardened_and_its_eviction_keeps_the_checkpoint(
    mut world: World,
    service: &ProviderService,
) {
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
        (&json!(null), &json!({ "kubernetes.io/os": "linux" }))
    );
    let own = json!({ "matchLabels": { "git-pcc.run": pod["metadata"]["labels"]["git-pcc.run"] } });
    assert_eq!(policy["spec"], json!({ "podSelector": own, "policyTypes": ["Ingress", "Egress"] }));

    world.wait_for_checkpoint("a.txt");
    let pod = pod["metadata"]["name"].as_str().unwrap();
    let order = world.root.join("eviction.json");
    fs::write(&order, json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod }, "deleteOptions": { "gracePeriodSeconds": 8 } }).to_string()).unwrap();
    kubectl(&[
        "create",
        "--raw",
        &format!("/api/v1/namespaces/{name}/pods/{pod}/eviction"),
        "-f",
        order.to_str().unwrap(),
    ])
    .exits(0);
    service.proxy.cut();
    world
        .pcc(&["sandbox", "collect", "job"])
        .exits(1)
        .says("the pod was evicted")
        .says("its last checkpoint");
    assert_eq!((world.show("pcc/job:a.txt"), objects(&name)), ("one".into(), String::new()));
}

fn a_pod_that_cannot_run_says_why_and_is_removed(mut world: World, _: &ProviderService) {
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
    assert_eq!((objects(&name), world.sandbox_records()), (String::new(), vec![]));
}

/// Offers one volume of a storage class that is named after the namespace.
fn offer_a_volume(world: &World, namespace: &str, number: u32) {
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume",
        "metadata": { "name": format!("{namespace}-{number}") },
        "spec": {
            "storageClassName": namespace, "capacity": { "storage": "20Gi" },
            "accessModes": ["ReadWriteOnce"], "hostPath": { "path": "/run/volumes" },
        },
    });
    apply(world, namespace, &volume.to_string());
}

fn work_on_a_claim_outlasts_its_pod_and_needs_only_the_documented_role(
    mut world: World,
    service: &ProviderService,
) {
    let name = namespace(&mut world);
    use_a_new_account(service, &name);
    grant(&world, &name, &documented_role());
    world.set("PCC_KUBERNETES_STORAGE_CLASS", &name);
    let delete_the_pod = || kubectl(&["-n", &name, "delete", "pods", "--all"]).exits(0);

    offer_a_volume(&world, &name, 1);
    let started = world.end_a_run_unwatched(&[], "echo one > a.txt; echo said").all();
    assert!(!started.contains("no persistent volume") && !started.contains("Collect it by"));
    delete_the_pod();
    world.pcc(&["status"]).exits(0).says("job succeeded");
    assert_eq!(world.show("pcc/job:a.txt"), "one");
    world.pcc(&["sandbox", "logs", "job"]).says("said\njob succeeded");
    assert_eq!(objects(&name), "");

    // The job is cut off, and what it had written is kept.
    offer_a_volume(&world, &name, 2);
    world.sh(&["--walk-away"], "echo two > b.txt; echo waiting; sleep 600").exits(0);
    world.wait_for_log("job", "waiting\n");
    world.kill_the_supervisor();
    delete_the_pod();
    world.pcc(&["sandbox", "collect", "job"]).exits(1).says("it was interrupted in the sandbox");
    assert_eq!(world.show("pcc/job:b.txt"), "two");
    assert_eq!(objects(&name), "");

    // The cluster ends the pod at a deadline.
    offer_a_volume(&world, &name, 3);
    world.end_a_run_unwatched(&[], "echo three > c.txt");
    let pod = format!("pcc-{}", world.sandbox_records()[0]);
    let due = r#"{"spec":{"activeDeadlineSeconds":1}}"#;
    kubectl(&["-n", &name, "patch", "pod", &pod, "-p", due]).exits(0);
    eventually("the pod has ended", || {
        kubectl(&["-n", &name, "get", "pod", &pod, "-ojson"]).json()["status"]["phase"] == "Failed"
    });
    world.pcc(&["diff", "job"]).exits(0).says("+three");
    assert_eq!(objects(&name), "");
    world.assert_no_leftovers(service);
}

fn without_a_claim_the_run_says_so_and_its_pod_has_no_deadline(
    mut world: World,
    service: &ProviderService,
) {
    let name = namespace(&mut world);
    let deadline = || {
        let pods = kubectl(&["-n", &name, "get", "pods", "-ojson"]).json();
        pods["items"][0]["spec"]["activeDeadlineSeconds"].as_u64()
    };
    world.end_a_run_unwatched(&[], "echo one > a.txt").says("has no default storage class");
    assert_eq!(deadline(), None);
    world.pcc(&["diff", "job"]).exits(0).says("+one");

    use_a_new_account(service, &name);
    let role = documented_role();
    let without_claims = role.lines().filter(|line| !line.contains("persistentvolumeclaims"));
    grant(&world, &name, &without_claims.collect::<Vec<_>>().join("\n"));
    world.set("PCC_REMOTE_KEEP", "2d");
    world.end_a_run_unwatched(&[], "echo two > b.txt").says("is forbidden").says("Collect it by");
    // The deadline is two days, plus three minutes of timeout, thirty of grace, and ten to start
    // in.
    assert_eq!(deadline(), Some((2 * 24 * 60 + 43) * 60));
    world.pcc(&["diff", "job"]).exits(0).says("+two");
    assert_eq!(objects(&name), "");
    world.assert_no_leftovers(service);
}

fn a_pod_asks_for_its_disk_where_the_cluster_would_choose_less(
    mut world: World,
    _: &ProviderService,
) {
    let name = namespace(&mut world);
    let range = json!({
        "apiVersion": "v1", "kind": "LimitRange", "metadata": { "name": "small" },
        "spec": { "limits": [{ "type": "Container", "default": { "ephemeral-storage": "1Mi" } }] },
    });
    apply(&world, &name, &range.to_string());
    world.set("PCC_KUBERNETES_DISK", "100m");
    world.start_paused(&[], "", "");
    let pods = kubectl(&["-n", &name, "get", "pods", "-ojson"]).json();
    let limits = &pods["items"][0]["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!(limits["ephemeral-storage"], (100 << 20).to_string());
    assert_eq!(world.release()["outcome"], "success");
}

fn twenty_tasks_are_run_checked_and_landed_through_the_cluster(
    mut world: World,
    _: &ProviderService,
) {
    let namespace = namespace(&mut world);
    backlog::use_scripted_agent(&world);
    world.commit("CHANGELOG.md", "# Changelog\n\n- Start\n");
    let tasks: Vec<_> = (1..=20)
        .map(|number| format!("echo '- {number}' >> CHANGELOG.md; cp /etc/hosts pod-{number}"))
        .collect();
    let file = backlog::task_file(&world, &tasks);
    // The kubelet writes a pod's hosts file, and says so in its first line.
    let check = "grep -q Kubernetes /etc/hosts && ! grep -q '<<<' CHANGELOG.md";
    let flags =
        [file, "--land", "--provider=kubernetes", "--cpus=0.25", "--memory=128m", "--check", check];
    let report = backlog::work(&world, &flags).exits(0).json();

    assert_eq!(rows(&report["tasks"], &["state", "runs"]), ["landed 1"; 20]);
    assert!((1..=20).all(|number| world.read(format!("pod-{number}")).contains("Kubernetes")));
    assert_eq!(world.read("CHANGELOG.md").lines().count(), 23);
    eventually("the namespace is empty", || objects(&namespace).is_empty());
}
