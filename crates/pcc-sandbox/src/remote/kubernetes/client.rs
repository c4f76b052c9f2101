//! Reaches a cluster by the user's kubeconfig, and puts its errors in our words.

use std::path::PathBuf;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use pcc_core::error::{Error, Result, causes};
use pcc_core::terminal::excerpt;

use pcc_core::sandbox_options::remote::Kubernetes;

/// The client waits out a 429 or a 503 by itself, which must not go on for ever.
const TIMEOUT: Duration = Duration::from_secs(90);

/// Settles the files, the context and the namespace, so that a later `kubectl config use-context` strands no run.
pub async fn connect(options: &mut Kubernetes) -> Result<Client> {
    let unusable = |error: &dyn std::error::Error| {
        Error::usage(format!("cannot use the kubeconfig: {}", excerpt(&causes(error), 300)))
            .hint("check KUBECONFIG and pcc.kubernetes.context; `kubectl get pods` should work")
    };
    let files: Vec<PathBuf> = match &options.files {
        Some(list) => {
            std::env::split_paths(list).filter_map(|path| std::path::absolute(path).ok()).collect()
        }
        None => std::env::home_dir()
            .map(|home| home.join(".kube/config"))
            .into_iter()
            .collect::<Vec<_>>(),
    };
    if !files.iter().any(|path| path.exists()) {
        return Err(Error::usage("there is no kubeconfig")
            .hint("set KUBECONFIG, or put one in ~/.kube/config"));
    }
    let mut merged = Kubeconfig::default();
    for path in files.iter().filter(|path| path.exists()) {
        merged = Kubeconfig::read_from(path)
            .and_then(|next| merged.merge(next))
            .map_err(|it| unusable(&it))?;
    }
    options.files = std::env::join_paths(files).ok().and_then(|list| list.into_string().ok());
    options.context = options.context.take().or(merged.current_context.clone());
    let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    let mut config =
        Config::from_custom_kubeconfig(merged, &choice).await.map_err(|it| unusable(&it))?;
    config.default_namespace = options.namespace.get_or_insert(config.default_namespace).clone();
    config.connect_timeout = Some(Duration::from_secs(10));
    Client::try_from(config).map_err(|it| unusable(&it))
}

/// `None` where the cluster answers with the status `unless`.
pub async fn ask<T>(
    attempt: &str,
    unless: u16,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Option<T>> {
    let error = match tokio::time::timeout(TIMEOUT, request).await {
        Ok(Ok(value)) => return Ok(Some(value)),
        Ok(Err(kube::Error::Api(status))) if status.code == unless => return Ok(None),
        Ok(Err(error)) => explain(&error),
        Err(_) => Error::environment("the cluster does not answer, or keeps asking to wait")
            .hint("try again later"),
    };
    Err(error.during(format_args!("cannot {attempt}")))
}

fn explain(error: &kube::Error) -> Error {
    let (code, said) = match error {
        kube::Error::Api(status) => (status.code, excerpt(&status.message, 400)),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            status,
        )) if [401, 403].contains(&status.as_u16()) => (status.as_u16(), status.to_string()),
        kube::Error::Auth(cause) => (401, excerpt(&causes(cause), 400)),
        other => (0, excerpt(&causes(other), 400)),
    };
    match code {
        401 => Error::usage(format!("the cluster refused the credential (401): {said}"))
            .hint("log in to it again"),
        403 if said.contains("exceeded quota") => {
            Error::usage(said).hint("lower --max-concurrent, --memory or --cpus")
        }
        400 | 403 | 404 | 422 => Error::usage(said).hint(
            "check the pcc.kubernetes settings, and that you have the Role in docs/remote.md",
        ),
        _ => Error::environment(said)
            .hint("check that the cluster is up; `kubectl get pods` should work"),
    }
}
