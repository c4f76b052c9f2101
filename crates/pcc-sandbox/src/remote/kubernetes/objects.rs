//! Describes the objects that one run has in a cluster: a hardened pod, the network policy that isolates it, a
//! secret for its keys, and a claim for its volume.

use std::time::Duration;

use ipnet::IpNet;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use pcc_core::sandbox_options::{Options, Service};
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::backend::{Handle, RUN_LABEL, SITE_LABEL};
use crate::catalogue;
use crate::egress::HeldKey;

pub const FOLDER: &str = "/pcc";
pub const CONTAINER: &str = "sandbox";
pub const DISK_RESOURCE: &str = "ephemeral-storage";
const USER: u32 = 65532;
/// The memory that a pod gets above the run's limit. With it the guest, which kills one process, acts before the
/// kernel, which may kill them all.
const MEMORY_MARGIN: u64 = 128 << 20;
/// The share of its CPU limit that a pod requests. It is small because an agent mostly waits for its model.
const CPU_REQUEST_SHARE: f64 = 1.0 / 8.0;
/// The first process of a pod whose files end with it. When it exits at the deadline, every other process ends, and
/// the container starts again over the same files. It then does nothing, until the pod is deleted.
const OUTLAST_THE_DEADLINE: &str = r#"[ ! -e /tmp/.pcc-started ] || exec sleep 2147483647; : > /tmp/.pcc-started; exec sleep "$0""#;

/// An address range that a pod may reach. A host name is pinned to its addresses, so the pod needs no DNS.
pub struct EgressRule {
    pub name: Option<String>,
    pub range: IpNet,
    pub port: Option<u16>,
}

/// What the descriptions of one run's objects are made from.
pub struct Objects<'a> {
    pub run: &'a RunId,
    pub site: &'a str,
    pub options: &'a Options,
    pub egress_rules: &'a [EgressRule],
    pub keys: &'a [HeldKey],
}

impl Objects<'_> {
    fn metadata(&self) -> Value {
        let labels = json!({ RUN_LABEL: self.run, SITE_LABEL: self.site, "app.kubernetes.io/managed-by": "git-pcc" });
        json!({ "name": Handle::named_after(self.run).name, "labels": labels })
    }

    pub fn policy(&self) -> Value {
        let policy_rule = |rule: &EgressRule| {
            let ports = rule.port.map(|port| [json!({ "port": port })]);
            json!({ "to": [{ "ipBlock": { "cidr": rule.range.trunc().to_string() } }], "ports": ports })
        };
        json!({ "metadata": self.metadata(), "spec": {
            "podSelector": { "matchLabels": { RUN_LABEL: self.run } },
            "policyTypes": ["Ingress", "Egress"],
            "egress": self.egress_rules.iter().map(policy_rule).collect::<Vec<_>>(),
        } })
    }

    pub fn secret(&self) -> Value {
        let data =
            self.keys.iter().map(|key| (key.variable.to_owned(), key.value.expose_secret().into()));
        json!({ "metadata": self.metadata(), "immutable": true, "stringData": data.collect::<Map<_, _>>() })
    }

    pub fn claim(&self) -> Value {
        let cluster = &self.options.remote.kubernetes;
        json!({ "metadata": self.metadata(), "spec": {
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": cluster.storage_class,
            "resources": { "requests": { "storage": cluster.disk.to_string() } },
        } })
    }

    pub fn pod(&self, lifetime: Duration) -> Value {
        let remote = &self.options.remote;
        let mut metadata = self.metadata();
        let cluster = &remote.kubernetes;
        let name = Handle::named_after(self.run).name;

        let catalogue::SandboxSize { cpus, memory } =
            catalogue::sandbox_size(ProviderKind::Kubernetes, self.options);
        let millicores = |cpus: f64| format!("{}m", (cpus * 1000.0).ceil());
        let mut limits =
            json!({ "cpu": millicores(cpus), "memory": (memory + MEMORY_MARGIN).to_string() });
        let mut requests =
            json!({ "cpu": millicores(cpus * CPU_REQUEST_SHARE), "memory": memory.to_string() });
        if cluster.requests_disk {
            limits[DISK_RESOURCE] = cluster.disk.to_string().into();
            requests[DISK_RESOURCE] = cluster.disk.to_string().into();
        }
        let mut tolerations = Vec::new();
        if self.options.gpus > 0 {
            limits[&cluster.gpu_resource] = self.options.gpus.to_string().into();
            tolerations.push(json!({ "key": cluster.gpu_resource, "operator": "Exists", "effect": "NoSchedule" }));
        }

        let host_alias = |rule: &EgressRule| {
            let name = rule.name.as_ref()?;
            Some(json!({ "ip": rule.range.addr().to_string(), "hostnames": [name] }))
        };
        let mut host_aliases: Vec<_> = self.egress_rules.iter().filter_map(host_alias).collect();
        if !self.options.services.is_empty() {
            host_aliases.push(json!({ "ip": "127.0.0.1", "hostnames": self.options.service_names().iter().filter(|name| !name.contains('_')).collect::<Vec<_>>() }));
        }
        let mut env_from = Value::Null;
        if !self.keys.is_empty() {
            env_from = json!([{ "secretRef": { "name": name } }]);
        }

        let scratch =
            |name| json!({ "name": name, "emptyDir": { "sizeLimit": cluster.disk.to_string() } });
        let seconds = lifetime.as_secs().to_string();
        let mut work_mount = json!({ "name": "work", "mountPath": FOLDER });
        let work_volume;
        let command;
        let restart_policy;
        let time_after_deadline;
        if cluster.has_claim {
            work_volume = json!({ "name": "work", "persistentVolumeClaim": { "claimName": name } });
            // A volume that an administrator made may hold the files of an earlier claim.
            work_mount["subPath"] = name.clone().into();
            command = json!(["sleep", seconds]);
            // A container that the kernel kills comes back.
            restart_policy = "OnFailure";
            time_after_deadline = Some(Duration::ZERO);
        } else {
            work_volume = scratch("work");
            command = json!(["sh", "-c", OUTLAST_THE_DEADLINE, seconds]);
            restart_policy = "Always";
            time_after_deadline = remote.keep_limit;
        }
        let active_deadline =
            time_after_deadline.map(|more| (remote.start_timeout + lifetime + more).as_secs());

        // Moving the pod to another node would end the run.
        metadata["annotations"] = json!({ "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true" });
        let mut pod = json!({ "metadata": metadata, "spec": {
            "activeDeadlineSeconds": active_deadline,
            "restartPolicy": restart_policy,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": "sandbox",
            "hostAliases": host_aliases,
            "nodeSelector": cluster.node_selector,
            "runtimeClassName": cluster.runtime_class,
            "imagePullSecrets": cluster.pull_secret.as_ref().map(|name| [json!({ "name": name })]),
            "tolerations": tolerations,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": USER, "runAsGroup": USER, "fsGroup": USER,
                // Otherwise each new pod over a claim would change the mode of every file.
                "fsGroupChangePolicy": "OnRootMismatch",
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            "volumes": [work_volume, scratch("tmp")],
            "containers": [{
                "name": CONTAINER,
                "image": cluster.image,
                // This is the first process, so nothing inside the pod can signal it.
                "command": command,
                "workingDir": "/",
                "envFrom": env_from,
                "resources": { "limits": limits, "requests": requests },
                "securityContext": {
                    "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"] },
                },
                "volumeMounts": [work_mount, { "name": "tmp", "mountPath": "/tmp" }],
            }],
        } });
        if let Some(containers) = pod["spec"]["containers"].as_array_mut() {
            containers.extend(self.service_containers(&limits));
        }
        pod
    }

    /// Describes a container for each service that has an image. It runs as the pod's user, and has no volume or key.
    fn service_containers(&self, limits: &Value) -> Vec<Value> {
        let describe = |(service, image): (&Service, &str)| {
            // The cluster would expand `$(NAME)` in these.
            let literal = |text: &String| text.replace('$', "$$");
            let env = service
                .env
                .iter()
                .map(|(name, value)| json!({ "name": name, "value": literal(value) }));
            json!({
                "name": service_container(&service.name),
                "image": image,
                "args": service.args.iter().map(literal).collect::<Vec<_>>(),
                "env": env.collect::<Vec<_>>(),
                // The end of its log is then in the pod's status, so git-pcc needs no right to read logs.
                "terminationMessagePolicy": "FallbackToLogsOnError",
                "resources": {
                    "limits": { "cpu": limits["cpu"], "memory": limits["memory"] },
                    "requests": { "cpu": "50m", "memory": "64Mi" },
                },
                "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
            })
        };
        self.options.image_services().map(describe).collect()
    }
}

/// Returns the name of a service's container. It may not have an underscore.
pub fn service_container(service: &str) -> String {
    format!("service-{}", service.replace('_', "-"))
}
