//! Connects to a cluster with the user's kubeconfig, sends requests to error, and explains its errors.

use crate::backend::BackendResult;
use std::path::PathBuf;
use std::time::Duration;

use hyper::StatusCode;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use pcc_core::error::{Error, Result, describe_with_sources};
use pcc_core::retry::Failure;
use pcc_core::terminal::excerpt;

use pcc_core::sandbox_options::remote::Kubernetes;

/// How long a request may take. The client waits out a 429 or a 503 by itself, which must not go on for ever.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(90);

/// Connects to the cluster. The files, context and namespace that it used are written back to `options`, so that a
/// run can still be reached after a `kubectl config use-context`.
pub async fn connect(options: &mut Kubernetes) -> Result<Client> {
    let unusable = |error: &dyn std::error::Error| {
        Error::usage(format!(
            "cannot use the kubeconfig: {}",
            excerpt(&describe_with_sources(error), 300)
        ))
        .hint("check KUBECONFIG and pcc.kubernetes.context; `kubectl get pods` should work")
    };
    let files: Vec<PathBuf> = match &options.files {
        Some(list) => {
            std::env::split_paths(list).filter_map(|path| std::path::absolute(path).ok()).collect()
        }
        None => std::env::home_dir().iter().map(|home| home.join(".kube/config")).collect(),
    };
    if !files.iter().any(|path| path.exists()) {
        return Err(Error::usage("there is no kubeconfig")
            .hint("set KUBECONFIG, or put one in ~/.kube/config"));
    }

    let mut merged = Kubeconfig::default();
    for path in files.iter().filter(|path| path.exists()) {
        merged = Kubeconfig::read_from(path)
            .and_then(|next| merged.merge(next))
            .map_err(|error| unusable(&error))?;
    }

    options.files = std::env::join_paths(files).ok().and_then(|list| list.into_string().ok());
    options.context = options.context.take().or(merged.current_context.clone());
    let choice = KubeConfigOptions { context: options.context.clone(), ..Default::default() };
    let mut config =
        Config::from_custom_kubeconfig(merged, &choice).await.map_err(|error| unusable(&error))?;
    config.default_namespace = options.namespace.get_or_insert(config.default_namespace).clone();
    config.connect_timeout = Some(Duration::from_secs(10));
    Client::try_from(config).map_err(|error| unusable(&error))
}

/// Sends a request. `attempt` says what it is for, as in "list pods".
pub async fn call<T>(
    attempt: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> BackendResult<T> {
    let failure = match tokio::time::timeout(REQUEST_TIMEOUT, request).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => explain(&error),
        Err(_) => Failure::temporary(
            Error::environment("the cluster does not answer, or keeps asking to wait")
                .hint("try again later"),
        ),
    };
    Err(failure.map_error(|error| error.during(format_args!("cannot {attempt}"))))
}

/// Like [`call`], but returns `None` if the cluster answers with `allowed_status`.
pub async fn call_allowing<T>(
    allowed_status: StatusCode,
    attempt: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> BackendResult<Option<T>> {
    let request = async {
        match request.await {
            Err(kube::Error::Api(status)) if status.code == allowed_status.as_u16() => Ok(None),
            other => other.map(Some),
        }
    };
    call(attempt, request).await
}

fn explain(error: &kube::Error) -> Failure {
    let (code, detail) = match error {
        kube::Error::Api(status) => (status.code, excerpt(&status.message, 400)),
        kube::Error::UpgradeConnection(kube::client::UpgradeConnectionError::ProtocolSwitch(
            status,
        )) if [401, 403].contains(&status.as_u16()) => (status.as_u16(), status.to_string()),
        kube::Error::Auth(cause) => (401, excerpt(&describe_with_sources(cause), 400)),
        other => (0, excerpt(&describe_with_sources(other), 400)),
    };

    let refusal = |message, hint| Failure::permanent(Error::usage(message).hint(hint));
    match code {
        401 => refusal(
            format!("the cluster refused the credential (401): {detail}"),
            "log in to it again",
        ),
        403 if detail.contains("exceeded quota") => {
            refusal(detail, "lower --max-concurrent, --memory or --cpus")
        }
        400 | 403 | 404 | 422 => refusal(
            detail,
            "check the pcc.kubernetes settings, and that you have the Role in docs/providers.md",
        ),
        _ => Failure::temporary(
            Error::environment(detail)
                .hint("check that the cluster is up; `kubectl get pods` should work"),
        ),
    }
}
