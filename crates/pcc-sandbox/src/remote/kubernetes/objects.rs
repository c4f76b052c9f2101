//! The objects that one run has in a cluster: a hardened pod, the policy that cuts it off, its keys, and its volume.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use pcc_core::ProviderKind;
use pcc_core::RunId;
use secrecy::ExposeSecret;
use serde_json::{Map, Value, json};

use crate::remote::HeldKey;
use crate::remote::backend::{Handle, RUN_LABEL, SITE_LABEL};
use crate::{Options, catalogue};

pub const FOLDER: &str = "/pcc";
pub const CONTAINER: &str = "sandbox";
pub const DISK_RESOURCE: &str = "ephemeral-storage";
const USER: u32 = 65532;
/// So that the guest, which kills one process, acts before the kernel, which may kill them all.
const MEMORY_MARGIN: u64 = 128 << 20;
/// An agent mostly waits for its model.
const CPU_REQUEST_SHARE: f64 = 1.0 / 8.0;
/// The first process of a pod whose files end with it. When it exits at the deadline, every other process ends, and
/// the container starts again over the same files. It then does nothing, until the pod is deleted.
const OUTLAST_THE_DEADLINE: &str = r#"[ ! -e /tmp/.pcc-started ] || exec sleep 2147483647; : > /tmp/.pcc-started; exec sleep "$0""#;

/// What a pod may reach. A name is pinned to its addresses, so the pod needs no DNS.
pub struct Opening {
    pub name: Option<String>,
    pub range: IpNet,
    pub port: Option<u16>,
}

pub struct Objects<'a> {
    pub run: &'a RunId,
    pub site: &'a str,
    pub options: &'a Options,
    pub openings: &'a [Opening],
    pub keys: &'a [HeldKey],
}

impl Objects<'_> {
    fn metadata(&self) -> Value {
        let labels = json!({ RUN_LABEL: self.run, SITE_LABEL: self.site, "app.kubernetes.io/managed-by": "git-pcc" });
        json!({ "name": Handle::named_after(self.run).name, "labels": labels })
    }

    pub fn policy(&self) -> Value {
        let rule = |Opening { range, port, .. }: &Opening| json!({ "to": [{ "ipBlock": { "cidr": range.trunc().to_string() } }], "ports": port.map(|it| [json!({ "port": it })]) });
        json!({ "metadata": self.metadata(), "spec": {
            "podSelector": { "matchLabels": { RUN_LABEL: self.run } },
            "policyTypes": ["Ingress", "Egress"],
            "egress": self.openings.iter().map(rule).collect::<Vec<_>>(),
        } })
    }

    pub fn secret(&self) -> Value {
        let data =
            self.keys.iter().map(|key| (key.variable.to_owned(), key.value.expose_secret().into()));
        json!({ "metadata": self.metadata(), "immutable": true, "stringData": Map::from_iter(data) })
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
        let millis = |cpus: f64| format!("{}m", (cpus * 1000.0).ceil());
        let mut limits =
            json!({ "cpu": millis(cpus), "memory": (memory + MEMORY_MARGIN).to_string() });
        let mut requests =
            json!({ "cpu": millis(cpus * CPU_REQUEST_SHARE), "memory": memory.to_string() });
        if cluster.requests_disk {
            limits[DISK_RESOURCE] = cluster.disk.to_string().into();
            requests[DISK_RESOURCE] = cluster.disk.to_string().into();
        }
        let mut tolerations = Vec::new();
        if self.options.gpus > 0 {
            limits[&cluster.gpu_resource] = self.options.gpus.to_string().into();
            tolerations.push(json!({ "key": cluster.gpu_resource, "operator": "Exists", "effect": "NoSchedule" }));
        }
        let alias = |it: &Opening| {
            Some(
                json!({ "ip": IpAddr::to_string(&it.range.addr()), "hostnames": [it.name.as_ref()?] }),
            )
        };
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
        // Moving it would end the run.
        metadata["annotations"] = json!({ "cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true" });
        json!({ "metadata": metadata, "spec": {
            "activeDeadlineSeconds": active_deadline,
            "restartPolicy": restart_policy,
            "terminationGracePeriodSeconds": 1,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "hostname": "sandbox",
            "hostAliases": self.openings.iter().filter_map(alias).collect::<Vec<_>>(),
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
                // As the first process, it takes no signal from inside.
                "command": command,
                "workingDir": "/",
                "envFrom": (!self.keys.is_empty()).then(|| [json!({ "secretRef": { "name": name } })]),
                "resources": { "limits": limits, "requests": requests },
                "securityContext": {
                    "allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": { "drop": ["ALL"] },
                },
                "volumeMounts": [work_mount, { "name": "tmp", "mountPath": "/tmp" }],
            }],
        } })
    }
}
