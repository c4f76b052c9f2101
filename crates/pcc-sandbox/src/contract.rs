//! The contract tests, which every provider must pass.

#[path = "../../../tests/cli/support/needs.rs"]
mod needs;
#[allow(dead_code, reason = "the tests of the built program use the rest")]
#[path = "../../../tests/cli/support/places.rs"]
mod places;

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use pcc_core::ProviderKind;
use pcc_core::config::Settings;
use pcc_core::error::OrLog;
use pcc_core::sandbox_options;
use pcc_core::sandbox_options::Options;
use pcc_core::{RunId, StoredPath};
use places::{IMAGE, ProviderService, VENDOR_KEY};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::provider::{Health, Provider, RepoScope, Spec};
use crate::remote::Remote;
use crate::remote::e2b::E2b;
use crate::wire::Entry;
use crate::{catalogue, registry};

/// A running sandbox of the provider under test.
struct Fixture {
    provider: Box<dyn Provider>,
    scope: RepoScope,
    spec: Spec,
    id: RunId,
    workspace: PathBuf,
    /// A folder on the host.
    scratch: PathBuf,
}

impl Fixture {
    async fn exec(&self, argv: &[&OsStr], input: &[u8]) -> (i32, Vec<u8>, String) {
        let argv: Vec<OsString> = argv.iter().map(Into::into).collect();
        let mut exec = self.provider.exec(&self.id, &argv).await.unwrap();
        let mut stdout = Vec::new();
        let mut stderr = String::new();
        let send_input =
            async { exec.stdin.write_all(input).await.and(exec.stdin.shutdown().await) };
        let (sent, read_stdout, read_stderr) = tokio::join!(
            send_input,
            exec.stdout.read_to_end(&mut stdout),
            exec.stderr.read_to_string(&mut stderr)
        );
        // A command that ends at once may close its streams early. The tests check what it printed.
        sent.or_trace("cannot send the input");
        read_stdout.or_trace("cannot read stdout");
        read_stderr.or_trace("cannot read stderr");
        (exec.status.await.unwrap(), stdout, stderr)
    }

    async fn sh(&self, script: &str) -> (i32, Vec<u8>, String) {
        let script = format!("cd \"$0\"; {script}");
        self.exec(&["sh".as_ref(), "-c".as_ref(), script.as_ref(), self.workspace.as_ref()], b"")
            .await
    }
}

fn options() -> Options {
    let remote = sandbox_options::remote::Options::read(&Settings::default()).unwrap();
    let mut options = Options { memory: 128 << 20, pids: 256, remote, ..Options::default() };
    options.docker.image = Some("host".to_owned());
    options.docker.pool_size = 2;
    options.docker.pool_idle = Duration::from_secs(3);
    options
}

/// Runs a test on a provider: on this machine, or on a local test server that takes the provider's place.
fn check(kind: ProviderKind, test: impl AsyncFn(&Fixture)) {
    if !catalogue::capabilities(kind).is_default {
        if let Some(place) = ProviderService::start(kind.name()) {
            check_at(&place, test);
        }
    } else if needs::provider(kind.name()) {
        check_with(kind, &options(), None, test);
    }
}

fn check_at(place: &ProviderService, test: impl AsyncFn(&Fixture)) {
    let kind = place.name.parse().unwrap();
    let mut options = options();
    let url = Some(place.url());
    let folder = place.folder.path();
    let remote = &mut options.remote;
    remote.key = Some(VENDOR_KEY.into());
    remote.e2b.api = url.clone();
    remote.e2b.sandbox_url = url.clone();
    remote.daytona.api = url.clone();
    remote.cloudflare_url = url.clone();
    remote.kubernetes.files = folder.join("kubeconfig").to_str().map(str::to_owned);
    remote.kubernetes.image = Some(IMAGE.to_owned());
    // The test cluster enforces no NetworkPolicy.
    remote.kubernetes.probe = Some("none".to_owned());
    if kind == ProviderKind::DockerRemote {
        options.docker.engine = url;
        options.docker.certificates = Some(StoredPath(folder.to_owned()));
        options.docker.image = Some(IMAGE.to_owned());
    }
    check_with(kind, &options, Some(place), test);
}

/// Runs a test at the vendor itself, with the settings and the key in the environment. It costs a few cents.
fn check_live(kind: ProviderKind, test: impl AsyncFn(&Fixture)) {
    let asked = pcc_core::process::env_var("PCC_LIVE").unwrap_or_default();
    assert!(
        asked.split(',').any(|asked| asked == kind.name()),
        "set PCC_LIVE={kind} to spend money there"
    );
    check_with(kind, &options(), None, test);
}

fn check_with(
    kind: ProviderKind,
    options: &Options,
    place: Option<&ProviderService>,
    test: impl AsyncFn(&Fixture),
) {
    let scratch = tempfile::tempdir().unwrap();
    let runs_dir = scratch.path().canonicalize().unwrap();
    let scope = RepoScope {
        records_dir: runs_dir.join("remote"),
        outside_dir: runs_dir.join("outside"),
        runs_dir,
        ..RepoScope::default()
    };
    if let Some(place) = place {
        place.label_pool(&scope.records_dir);
    }
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let provider = registry::open_ready_provider(kind, &scope, options).await.unwrap();
        let id = RunId::random();
        let lifetime = Duration::from_secs(600);
        let spec = Spec {
            id: id.clone(),
            title: "contract".to_owned(),
            host_object_dirs: Vec::new(),
            lifetime,
            ports: Vec::new(),
            egress: Default::default(),
        };
        provider.create(&spec).await.unwrap();
        let fixture = Fixture {
            workspace: provider.layout(&spec).workspace,
            provider,
            spec,
            id,
            scratch: scope.runs_dir.clone(),
            scope,
        };
        let result =
            AssertUnwindSafe(tokio::time::timeout(Duration::from_secs(180), test(&fixture)))
                .catch_unwind()
                .await;
        fixture.provider.destroy(&fixture.id).await.unwrap();
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).expect("the test hung");
    });
}

macro_rules! contract {
    ($check:ident $(#[$mark:meta])?: $provider:ident) => {
        mod $provider {
            use super::*;
            contract!(@tests $check $(#[$mark])?, $provider: streams);
            contract!(@tests $check $(#[$mark])?, $provider: files);
            contract!(@tests $check $(#[$mark])?, $provider: lifecycle);
            #[cfg(target_os = "linux")]
            contract!(@tests $check $(#[$mark])?, $provider: opens);
            contract!(@tests $check $(#[$mark])?, $provider: deadline);
            contract!(@tests $check $(#[$mark])?, $provider: memory);
        }
    };
    (@tests $check:ident $(#[$mark:meta])?, $provider:ident: $test:ident) => {
        #[test]
        $(#[$mark])?
        fn $test() {
            let kind = stringify!($provider).replace('_', "-").parse();
            $check(kind.unwrap(), super::$test);
        }
    };
    ($($provider:ident),*) => {
        $(contract!(check: $provider);)*

        #[test]
        fn every_registered_provider_is_tested() {
            assert_eq!(ProviderKind::ALL.map(|kind| kind.name().replace('-', "_")), [$(stringify!($provider)),*]);
        }
    };
}

contract!(docker_pool, docker, native, kubernetes, docker_remote, e2b, daytona, cloudflare);

mod live {
    use super::*;

    contract!(check_live #[ignore = "uses the live service"]: e2b);
    contract!(check_live #[ignore = "uses the live service"]: daytona);
    contract!(check_live #[ignore = "uses the live service"]: cloudflare);
}

#[test]
fn a_lease_is_renewed_again_and_again_while_the_run_has_its_channel() {
    let Some(place) = ProviderService::start(ProviderKind::E2b.name()) else { return };
    let renewals = || {
        let state = place.control("GET", "state", serde_json::json!({}));
        let is_renewal = |request: &&serde_json::Value| {
            request["path"].as_str().unwrap().ends_with("/timeout") && request["status"] == 204
        };
        state["requests"].as_array().unwrap().iter().filter(is_renewal).count()
    };
    check_at(&place, async |Fixture { provider, id, scope, .. }: &Fixture| {
        let backend = E2b::open(scope.clone(), provider.options().clone()).unwrap();
        let remote = Remote::new(ProviderKind::E2b, scope, backend);
        let pause = Duration::from_millis(50);
        assert_eq!(renewals(), 0);
        let _channel = remote.connect_renewing_every(id, pause).await.unwrap();
        while renewals() < 3 {
            tokio::time::sleep(pause).await;
        }
    });
}

fn noise(len: u32) -> Vec<u8> {
    (0..len).map(|number| (number.wrapping_mul(2_654_435_761) >> 24) as u8).collect()
}

async fn streams(fixture: &Fixture) {
    assert_eq!(
        fixture.sh("echo out; echo err >&2; exit 3").await,
        (3, b"out\n".to_vec(), "err\n".to_owned())
    );
    assert_eq!(fixture.sh("kill -9 $$").await.0, 137);
    assert!([126, 127].contains(&fixture.exec(&["no-such-program".as_ref()], b"").await.0));
    let input = noise(5_000_000);
    assert!(fixture.exec(&["cat".as_ref()], &input).await.1 == input);
    let odd = OsStr::from_bytes(b"a 'b'\n$(c) \xff");
    assert_eq!(fixture.exec(&["printf".as_ref(), "%s".as_ref(), odd], b"").await.1, odd.as_bytes());

    let mut live = fixture.provider.exec(&fixture.id, &["cat".into()]).await.unwrap();
    live.stdin.write_all(b"?").await.and(live.stdin.flush().await).unwrap();
    assert_eq!(live.stdout.read_u8().await.unwrap(), b'?', "output comes before input ends");
}

async fn files(Fixture { provider, id, workspace, scratch, .. }: &Fixture) {
    let source = scratch.join("source");
    let content = noise(3_000_000);
    fs::write(&source, &content).unwrap();
    for path in ["a/b/deep.bin", "a/near.txt", "top.bin"] {
        provider.upload(id, &source, &workspace.join(path), "").await.unwrap();
    }
    assert!(provider.upload(id, &source, Path::new("/usr/x"), "").await.is_err());
    assert!(provider.upload(id, scratch, &workspace.join("from-a-folder"), "").await.is_err());

    let paths = |entries: &[Entry]| {
        entries.iter().map(|entry| entry.path.display().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(
        paths(&provider.list_files(id, &workspace.join("a"), 1).await.unwrap()),
        ["b", "near.txt"]
    );
    let stat = provider.stat(id, &workspace.join("top.bin")).await.unwrap().unwrap();
    assert!(stat.is_file() && stat.size == 3_000_000);
    assert_eq!(provider.stat(id, &workspace.join("absent")).await.unwrap(), None);
    assert_eq!(paths(&provider.glob(id, workspace, &["*.bin".into()]).await.unwrap()), ["top.bin"]);

    let mut wanted = provider.glob(id, workspace, &["**/*.bin".into()]).await.unwrap();
    wanted.extend(
        ["../workspace/top.bin", "vanished"]
            .map(|path| Entry { path: path.into(), ..stat.clone() }),
    );
    let to = scratch.join("out");
    assert_eq!(provider.download(id, workspace, &wanted, &to).await.unwrap(), 2);
    assert!(
        fs::read(to.join("a/b/deep.bin")).unwrap() == content
            && !scratch.join("workspace").exists()
    );
    assert!(
        provider.download(id, workspace, &wanted, &to).await.is_err(),
        "nothing is overwritten"
    );
}

#[cfg(target_os = "linux")]
async fn opens(fixture: &Fixture) {
    let Fixture { provider, id, spec, workspace, .. } = fixture;
    let guest = provider.layout(spec).guest;
    let watch = async |names: &[&str]| {
        let paths = names.iter().map(|name| workspace.join(name)).collect();
        crate::OpenWatch::start(provider.connect(id).await.unwrap(), &guest, paths).await
    };
    let create = "mkdir -p moved replaced used/deep unused/deep
        for file in read symlinked linked twin renamed deleted listed untouched moved/file \
            replaced/file used/deep/file unused/deep/file; do echo text > $file; done
        ln twin other-twin && cp /bin/true run";
    assert_eq!(fixture.sh(create).await.0, 0);

    let unopened = ["listed", "untouched", "unused"];
    let opened = ["read", "symlinked", "linked", "twin", "renamed", "run", "moved/file", "used"];
    // The watches on these cannot be shown to work, since the paths no longer lead to them.
    let in_doubt = ["deleted", "replaced/file"];
    let watching = watch(&[&unopened[..], &opened, &in_doubt].concat()).await.unwrap();
    let use_files = "set -e; ls -lR listed unused; ln -s symlinked symlink; ln linked link; ./run
        mv renamed new-name; mv moved new-folder; rm deleted
        cat read symlink link other-twin new-name new-folder/file used/deep/file
        mv replaced aside; mkdir replaced; mkfifo replaced/file";
    assert_eq!(fixture.sh(use_files).await.0, 0);
    assert_eq!(watching.finish().await.unwrap(), unopened.map(|name| workspace.join(name)));

    assert!(watch(&["untouched", "absent"]).await.is_err());
    // This program ends without an answer, as a guest does that lacks the command. The list exceeds the window.
    let long_list = vec![workspace.join("untouched"); 50_000];
    let channel = provider.connect(id).await.unwrap();
    assert!(crate::OpenWatch::start(channel, Path::new("false"), long_list).await.is_err());
}

async fn lifecycle(fixture: &Fixture) {
    let Fixture { provider, id, .. } = fixture;
    assert_eq!(
        (provider.health(id).await.unwrap(), provider.list().await.unwrap()),
        (Health::Healthy, vec![id.clone()])
    );
    let spin = async || {
        provider.exec(id, &["sh", "-c", "while :; do :; done"].map(Into::into)).await.unwrap()
    };
    let busy = spin().await;
    while provider.metrics(id).await.unwrap().cpu_percent < 1.0 {}
    assert!(provider.metrics(id).await.unwrap().memory_bytes > 0);
    fixture.sh("echo kept > file").await;

    provider.restart(&fixture.spec).await.unwrap();
    assert!(!busy.status.await.is_ok_and(|status| status == 0));
    assert_eq!(fixture.sh("cat file").await.1, b"kept\n");

    let busy = spin().await;
    for _ in 0..2 {
        provider.destroy(id).await.unwrap();
    }
    assert!(!busy.status.await.is_ok_and(|status| status == 0));
    assert_eq!(
        (provider.health(id).await.unwrap(), provider.list().await.unwrap()),
        (Health::Gone, vec![])
    );
    assert!(provider.connect(id).await.is_err());
}

async fn deadline(Fixture { provider, id, spec, .. }: &Fixture) {
    provider.destroy(id).await.unwrap();
    let holds_own_files = !provider.capabilities().shares_host_files;
    // A remote sandbox is set up within its lifetime, so it needs a longer one.
    let lifetime = Duration::from_secs(if holds_own_files { 12 } else { 1 });
    let spec = Spec { id: RunId::random(), lifetime, ..spec.clone() };
    let file = provider.layout(&spec).workspace.join("file");
    let observe = async {
        provider.create(&spec).await?;
        if holds_own_files {
            provider.connect(&spec.id).await?.write_file(&file, &b"kept"[..]).await?;
        }
        if provider.kind() == ProviderKind::Kubernetes {
            // A pod stays up to hold the files, so only the end of its processes shows the deadline.
            let sleep = provider.exec(&spec.id, &["sleep", "600"].map(Into::into)).await?;
            assert!(!sleep.status.await.is_ok_and(|status| status == 0));
        } else {
            while provider.health(&spec.id).await? == Health::Healthy {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        let seen = (provider.health(&spec.id).await?, provider.list().await?);
        let mut kept = Vec::new();
        if holds_own_files {
            provider.restart(&spec).await?;
            provider.connect(&spec.id).await?.read_file(&file, &mut kept, 100).await?;
        }
        pcc_core::error::Result::<_>::Ok((seen, kept))
    };
    let observed = observe.await;
    provider.destroy(&spec.id).await.unwrap();
    let (seen, kept) = observed.unwrap();
    let expected_health = match provider.kind() {
        ProviderKind::Kubernetes => Health::Healthy,
        kind if catalogue::capabilities(kind).can_pause => Health::Paused,
        _ => Health::Stopped,
    };
    assert_eq!(seen, (expected_health, vec![spec.id]));
    if holds_own_files {
        assert_eq!(kept, b"kept", "the files outlast the deadline");
    }
}

async fn memory(fixture: &Fixture) {
    assert!(!fixture.provider.ran_out_of_memory(&fixture.id).await);
    assert_eq!(fixture.sh("exec perl -e '$all .= \"x\" x 1e7 for 1..50; sleep 100'").await.0, 137);
    assert!(fixture.provider.ran_out_of_memory(&fixture.id).await);
    assert_eq!(fixture.provider.health(&fixture.id).await.unwrap(), Health::Healthy);
}
